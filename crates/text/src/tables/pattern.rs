//! Regular expressions as nondeterministic automata that can look one character ahead.
//!
//! A tokenizer's patterns are written for Oniguruma. What that reads otherwise than `regex-syntax` is refused. Errors
//! here name the construct, and the caller says where it was.

use crate::Result;
use regex_syntax::ast::{self, AssertionKind, Ast, GroupKind, RepetitionKind, RepetitionRange};
use regex_syntax::hir::{Class, HirKind, translate::TranslatorBuilder};

const MOST_NODES: usize = 4096;
const MOST_LOOKAHEADS: usize = 64;

/// Sorted ranges, with their ends.
pub(super) type Set = Vec<(char, char)>;

#[derive(Clone, Copy)]
pub(super) enum Node {
    Match,
    Take {
        set: usize,
        next: usize,
    },
    /// The first is preferred.
    Fork(usize, usize),
    /// Goes on if whether the next character is in the set is as `wanted`, or at the end if `at_end`.
    Ahead {
        set: usize,
        wanted: bool,
        at_end: bool,
        next: usize,
    },
}

pub(super) struct Pattern {
    source: String,
    pub sets: Vec<Set>,
    pub nodes: Vec<Node>,
    pub start: usize,
}

/// Refuses the escapes and classes that mean something else to Oniguruma.
pub(super) fn check_dialect(source: &str) -> Result<()> {
    let (mut letters, mut depth) = (source.char_indices(), 0u32);
    while let Some((at, letter)) = letters.next() {
        let rest = &source[at..];
        let is_alike = match rest.as_bytes() {
            [b'\\', b'p' | b'P' | b'x', b'{', ..] | [b'\\', b'x', b'0'..=b'7', ..] => true,
            [b'\\', b'u', next, ..] => *next != b'{',
            [b'\\', next, ..] => !next.is_ascii_alphanumeric() || b"sSdDrntfvaz".contains(next),
            [b'[', b':', ..] | [b'-', b'-', ..] | [b'~', b'~', ..] => depth == 0,
            _ => true,
        };
        if !is_alike {
            return Err(format!("`{}`", String::from_iter(rest.chars().take(2))));
        }
        match letter {
            '\\' => drop(letters.next()),
            '[' => depth += 1,
            ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

/// The parser has no lookahead, so each becomes a group whose name says which it was.
fn parse(source: &mut String) -> Result<Ast> {
    for n in 0..=MOST_LOOKAHEADS {
        let error = match ast::parse::ParserBuilder::new().nest_limit(64).build().parse(source) {
            Ok(ast) => return Ok(ast),
            Err(error) => error,
        };
        let span = error.span().start.offset..error.span().end.offset;
        match source.get(span.clone()).unwrap_or("") {
            "(?=" => source.replace_range(span, &format!("(?<ahead.is{n}>")),
            "(?!" => source.replace_range(span, &format!("(?<ahead.not{n}>")),
            other => return Err(format!("`{other}` ({})", error.kind())),
        }
    }
    Err(format!("looking ahead more than {MOST_LOOKAHEADS} times"))
}

/// The characters of a class that is known to be valid.
pub(super) fn class(source: &str) -> Set {
    Pattern::new(source).expect("the class is valid").sets.remove(0)
}

/// Whether it can match without taking a character.
fn may_be_empty(ast: &Ast) -> bool {
    match ast {
        Ast::Empty(_) | Ast::Flags(_) | Ast::Assertion(_) => true,
        Ast::Repetition(repetition) => counts(&repetition.op.kind).0 == 0 || may_be_empty(&repetition.ast),
        Ast::Group(group) => matches!(group.kind, GroupKind::CaptureName { .. }) || may_be_empty(&group.ast),
        Ast::Alternation(any) => any.asts.iter().any(may_be_empty),
        Ast::Concat(all) => all.asts.iter().all(may_be_empty),
        _ => false,
    }
}

fn counts(kind: &RepetitionKind) -> (u32, Option<u32>) {
    match *kind {
        RepetitionKind::ZeroOrOne => (0, Some(1)),
        RepetitionKind::ZeroOrMore => (0, None),
        RepetitionKind::OneOrMore => (1, None),
        RepetitionKind::Range(RepetitionRange::Exactly(count)) => (count, Some(count)),
        RepetitionKind::Range(RepetitionRange::AtLeast(least)) => (least, None),
        RepetitionKind::Range(RepetitionRange::Bounded(least, most)) => (least, Some(most)),
    }
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self> {
        let mut pattern = Self { source: source.into(), sets: Vec::new(), nodes: vec![Node::Match], start: 0 };
        let ast = parse(&mut pattern.source)?;
        pattern.start = pattern.before(&ast, false, 0)?;
        if may_be_empty(&ast) { Err("matching the empty text".into()) } else { Ok(pattern) }
    }

    fn text(&self, span: &ast::Span) -> &str {
        &self.source[span.start.offset..span.end.offset]
    }

    fn refuse<T>(&self, ast: &Ast) -> Result<T> {
        Err(format!("`{}`", self.text(ast.span())))
    }

    fn add(&mut self, node: Node) -> Result<usize> {
        if self.nodes.len() == MOST_NODES {
            return Err(format!("having more than {MOST_NODES} parts"));
        }
        self.nodes.push(node);
        Ok(self.nodes.len() - 1)
    }

    fn add_set(&mut self, set: Set) -> usize {
        self.sets.iter().position(|known| *known == set).unwrap_or_else(|| {
            self.sets.push(set);
            self.sets.len() - 1
        })
    }

    fn one_letter(&mut self, ast: &Ast, ignores_case: bool) -> Result<usize> {
        let hir = TranslatorBuilder::new().case_insensitive(ignores_case).build().translate(&self.source, ast);
        let set = match hir.map_err(|error| format!("`{}` ({})", self.text(ast.span()), error.kind()))?.kind() {
            HirKind::Class(Class::Unicode(class)) => class.iter().map(|range| (range.start(), range.end())).collect(),
            HirKind::Literal(literal) => match String::from_utf8_lossy(&literal.0).parse() {
                Ok(letter) => vec![(letter, letter)],
                Err(_) => return self.refuse(ast),
            },
            _ => return self.refuse(ast),
        };
        Ok(self.add_set(set))
    }

    /// Adds the nodes that match `ast` and go on to `next`, and gives the first.
    fn before(&mut self, ast: &Ast, ignores_case: bool, next: usize) -> Result<usize> {
        match ast {
            Ast::Empty(_) => Ok(next),
            Ast::Flags(_) => self.refuse(ast),
            Ast::Assertion(assertion) => {
                let set = match assertion.kind {
                    AssertionKind::EndLine => self.add_set(vec![('\n', '\n')]),
                    AssertionKind::EndText => self.add_set(Vec::new()),
                    _ => return self.refuse(ast),
                };
                self.add(Node::Ahead { set, wanted: true, at_end: true, next })
            }
            Ast::Concat(all) => all.asts.iter().try_rfold(next, |next, part| self.before(part, ignores_case, next)),
            Ast::Alternation(any) => {
                let mut later = None;
                for choice in any.asts.iter().rev() {
                    let own = self.before(choice, ignores_case, next)?;
                    later = Some(if let Some(later) = later { self.add(Node::Fork(own, later))? } else { own });
                }
                Ok(later.unwrap_or(next))
            }
            Ast::Group(group) => match &group.kind {
                GroupKind::CaptureName { name, .. } if name.name.starts_with("ahead.") => {
                    let set =
                        self.one_letter(&group.ast, ignores_case).map_err(|what| format!("looking ahead at {what}"))?;
                    let wanted = name.name.starts_with("ahead.is");
                    self.add(Node::Ahead { set, wanted, at_end: !wanted, next })
                }
                GroupKind::CaptureName { .. } => self.refuse(ast),
                GroupKind::NonCapturing(flags) if !flags.items.is_empty() => {
                    // Oniguruma also folds one character to several, as in ß and the ligatures.
                    let inner = self.text(group.ast.span()).to_ascii_lowercase();
                    let may_fold = ["ss", "st", "ff", "fi", "fl", "\\", "[^"].iter().any(|part| inner.contains(part));
                    if self.text(&flags.span) != "i" || !inner.is_ascii() || may_fold {
                        return self.refuse(ast);
                    }
                    self.before(&group.ast, true, next)
                }
                _ => self.before(&group.ast, ignores_case, next),
            },
            Ast::Repetition(repetition) => self.repeated(ast, repetition, ignores_case, next),
            _ => {
                let set = self.one_letter(ast, ignores_case)?;
                self.add(Node::Take { set, next })
            }
        }
    }

    fn repeated(&mut self, ast: &Ast, repetition: &ast::Repetition, ignores_case: bool, next: usize) -> Result<usize> {
        let (body, (least, most)) = (&*repetition.ast, counts(&repetition.op.kind));
        // To Oniguruma, `a++` is possessive and `a{2}?` is optional.
        if matches!(body, Ast::Repetition(_)) || may_be_empty(body) || (!repetition.greedy && most == Some(least)) {
            return self.refuse(ast);
        }
        let fork = |again| if repetition.greedy { Node::Fork(again, next) } else { Node::Fork(next, again) };
        let mut first = next;
        if let Some(most) = most {
            for _ in least..most {
                let again = self.before(body, ignores_case, first)?;
                first = self.add(fork(again))?;
            }
        } else {
            first = self.add(Node::Match)?;
            self.nodes[first] = fork(self.before(body, ignores_case, first)?);
        }
        (0..least).try_fold(first, |next, _| self.before(body, ignores_case, next))
    }
}
