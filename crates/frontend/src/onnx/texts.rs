//! Rewrites a classical model so that every text is a position in a vocabulary, and every map a tensor.
//!
//! Each column of text has a vocabulary of its own, until it meets another column, a constant or a list of labels.

use super::proto::{Attribute, Dimension, Graph, Node, Shape, Tensor, TensorType, Type, ValueInfo};
use crate::operators::ML;
use crate::schema::{Columns, Schema};
use petgraph::unionfind::UnionFind;
use std::collections::{BTreeMap, HashMap, HashSet};

/// ONNX's numbers for types.
const FLOAT: i32 = 1;
const INT64: i32 = 7;
const STRING: i32 = 8;
/// A wider input has one vocabulary.
const MOST_COLUMNS: usize = 4096;

type Text = Vec<u8>;

/// The vocabularies of a tensor: one for each position of its last axis, or else one for all.
#[derive(Clone)]
enum Vocabularies {
    Each(Vec<usize>),
    All(usize),
}

/// Where some texts are written.
enum Site {
    Weight(usize),
    /// A node, its attribute, and the name that this has for integers.
    Attribute(usize, usize, &'static str),
}

struct Flow {
    joined: UnionFind<usize>,
    tensors: HashMap<String, Vocabularies>,
    sites: Vec<(Site, usize, Vec<Text>)>,
    /// The integers of the small weights, which may pick columns.
    known: HashMap<String, Vec<i64>>,
}

/// Gives the schema, and the names under which nodes read text that they cannot take as positions.
pub(super) fn to_positions(graph: &mut Graph) -> (Schema, Vec<String>) {
    unpack_sequences(graph);
    let known = graph.initializer.iter().filter_map(|own| Some((own.name.clone(), integers(own)?))).collect();
    let mut flow = Flow { joined: UnionFind::new(0), tensors: HashMap::new(), sites: Vec::new(), known };
    let mut schema = Schema { inputs: inputs(graph, &mut flow), classes: classes(graph), ..Schema::default() };
    for (number, weight) in graph.initializer.iter().enumerate().filter(|(_, weight)| weight.data_type == STRING) {
        let vocabulary = flow.joined.new_set();
        flow.sites.push((Site::Weight(number), vocabulary, weight.string_data.clone()));
        flow.tensors.insert(weight.name.clone(), Vocabularies::All(vocabulary));
    }
    let (mut misread, mut followed) = (Vec::new(), HashSet::new());
    for (number, node) in graph.node.iter_mut().enumerate() {
        if flow.follow(number, node) {
            followed.extend(
                node.input.iter().filter(|name| flow.tensors.contains_key(*name)).map(|name| (number, name.clone())),
            );
        }
    }
    for (number, node) in graph.node.iter_mut().enumerate() {
        let is_misread =
            |name: &&mut String| flow.tensors.contains_key(*name) && !followed.contains(&(number, name.to_string()));
        for name in node.input.iter_mut().filter(is_misread) {
            name.push_str(" as text");
            misread.push(name.clone());
        }
    }
    schema.label_outputs =
        graph.output.iter().map(|own| own.name.clone()).filter(|own| flow.tensors.contains_key(own)).collect();
    let labels = flow.join(&schema.label_outputs);

    let vocabularies = flow.rewrite(graph);
    let texts = |vocabulary: usize| {
        let own = vocabularies.get(&flow.joined.find(vocabulary)).into_iter().flatten();
        Vec::from_iter(own.map(|text| String::from_utf8_lossy(text).into_owned()))
    };
    schema.labels = labels.map(texts).unwrap_or_default();
    for columns in &mut schema.inputs {
        columns.is_one_vocabulary = matches!(flow.tensors.get(&columns.input), Some(Vocabularies::All(_)));
        columns.categories = match flow.tensors.get(&columns.input) {
            Some(Vocabularies::Each(each)) => each.iter().map(|&own| texts(own)).enumerate().collect(),
            Some(&Vocabularies::All(all)) => BTreeMap::from([(0, texts(all))]),
            None => continue,
        };
    }
    for declared in graph.input.iter_mut().chain(&mut graph.output).chain(&mut graph.value_info) {
        if let Some(tensor) = declared.ty.tensor.as_mut().filter(|_| flow.tensors.contains_key(&declared.name)) {
            tensor.elem_type = INT64;
        }
    }
    for output in graph.output.iter_mut().filter(|output| output.ty.sequence.is_some()) {
        if graph.node.iter().any(|node| node.op_type == "ZipMap") {
            output.ty = Type { tensor: Some(TensorType { elem_type: FLOAT, shape: None }), ..Type::default() };
        }
    }
    (schema, misread)
}

/// A classifier with several targets gives its probabilities as a sequence. Each item becomes an output, `NAME.0` and so on.
fn unpack_sequences(graph: &mut Graph) {
    let constructs = graph.node.iter().filter(|node| node.op_type == "SequenceConstruct");
    let mut items: HashMap<_, _> =
        constructs.filter_map(|node| Some((node.output.first()?.clone(), node.input.clone()))).collect();
    for output in std::mem::take(&mut graph.output) {
        let Some(items) = items.remove(&output.name) else {
            graph.output.push(output);
            continue;
        };
        for (number, item) in items.into_iter().enumerate() {
            let name = format!("{}.{number}", output.name);
            graph.node.push(Node {
                op_type: "Identity".into(),
                input: vec![item],
                output: vec![name.clone()],
                ..Node::default()
            });
            graph.output.push(ValueInfo { name, ty: Type::default() });
        }
    }
}

fn integers(tensor: &Tensor) -> Option<Vec<i64>> {
    let raw = tensor.raw_data.as_chunks().0.iter().map(|&bytes| i64::from_le_bytes(bytes));
    let is_small = tensor.int64_data.len() + raw.len() <= MOST_COLUMNS && tensor.dims.len() <= 1;
    (tensor.data_type == INT64 && is_small).then(|| tensor.int64_data.iter().copied().chain(raw).collect())
}

/// An attribute's list, be it of texts or of integers.
fn shown(list: &Attribute) -> Vec<String> {
    let texts = list.strings.iter().map(|text| String::from_utf8_lossy(text).into_owned());
    texts.chain(list.ints.iter().map(i64::to_string)).collect()
}

/// Those of the last node that lists any.
fn classes(graph: &Graph) -> Vec<String> {
    let lists = graph.node.iter().flat_map(|node| &node.attribute).filter(|own| own.name.starts_with("classlabels_"));
    lists.map(shown).rfind(|classes| !classes.is_empty()).unwrap_or_default()
}

fn inputs(graph: &mut Graph, flow: &mut Flow) -> Vec<Columns> {
    let vectorizers = graph.node.iter().filter(|node| node.op_type == "DictVectorizer");
    let keys: HashMap<_, _> =
        vectorizers.filter_map(|node| Some((node.input.first()?, shown(node.attribute.first()?)))).collect();
    let mut all = Vec::new();
    for input in &mut graph.input {
        let mut names = Vec::new();
        if let Some(keys) = keys.get(&input.name).filter(|_| input.ty.map.is_some()) {
            let dim = [None, Some(keys.len() as i64)].map(|value| Dimension { value, param: String::new() }).into();
            let tensor = Some(TensorType { elem_type: FLOAT, shape: Some(Shape { dim }) });
            (input.ty, names) = (Type { tensor, ..Type::default() }, keys.clone());
        }
        let Some(TensorType { elem_type, shape }) = &mut input.ty.tensor else { continue };
        let width = match shape.as_ref().map(|shape| &shape.dim[..]) {
            Some([_, columns]) => columns.value.and_then(|width| usize::try_from(width).ok()),
            _ => None,
        };
        if *elem_type == STRING {
            let vocabularies = match width {
                Some(width @ 1..=MOST_COLUMNS) => {
                    Vocabularies::Each((0..width).map(|_| flow.joined.new_set()).collect())
                }
                _ => Vocabularies::All(flow.joined.new_set()),
            };
            flow.tensors.insert(input.name.clone(), vocabularies);
        }
        names.extend((names.is_empty() && width == Some(1)).then(|| input.name.clone()));
        all.push(Columns { input: input.name.clone(), names, ..Columns::default() });
    }
    all
}

impl Flow {
    /// One vocabulary for those of the tensors that hold text.
    fn join(&mut self, names: &[String]) -> Option<usize> {
        let all = names.iter().filter_map(|name| self.tensors.get(name)).flat_map(|own| match own {
            Vocabularies::Each(each) => &each[..],
            Vocabularies::All(all) => std::slice::from_ref(all),
        });
        all.copied().reduce(|first, other| {
            self.joined.union(first, other);
            first
        })
    }

    fn each(&self, name: &str) -> Option<&[usize]> {
        if let Vocabularies::Each(each) = self.tensors.get(name)? { Some(each) } else { None }
    }

    /// The vocabularies of the result of a node that only moves elements, where it plainly keeps columns apart.
    fn columns(&self, node: &Node) -> Option<Vec<usize>> {
        let axis = node.attribute.iter().find(|own| own.name == "axis").and_then(|own| own.i);
        let (first, second) = (node.input.first()?, node.input.get(1).and_then(|name| self.known.get(name)));
        let picked = || {
            let each = self.each(first)?;
            second?.iter().map(|&column| each.get(usize::try_from(column).ok()?).copied()).collect()
        };
        match (node.op_type.as_str(), axis) {
            ("Identity", _) => self.each(first).map(Vec::from),
            ("Reshape", _) => {
                self.each(first).filter(|each| second == Some(&vec![-1, each.len() as i64])).map(Vec::from)
            }
            ("ArrayFeatureExtractor", _) | ("Gather", Some(1 | -1)) => picked(),
            ("Concat", Some(1 | -1)) => {
                let parts = node.input.iter().map(|name| self.each(name)).collect::<Option<Vec<_>>>()?;
                (parts.iter().map(|part| part.len()).sum::<usize>() <= MOST_COLUMNS).then(|| parts.concat())
            }
            _ => None,
        }
    }

    /// Whether the node means the same for positions as for any text that it reads.
    fn follow(&mut self, number: usize, node: &mut Node) -> bool {
        let reads_text = node.input.iter().any(|name| self.tensors.contains_key(name));
        if reads_text
            && node.op_type == "Cast"
            && node.attribute.iter().any(|own| own.name == "to" && own.i == Some(STRING.into()))
        {
            (node.op_type, node.attribute) = ("Identity".into(), Vec::new());
        }
        let result = match (node.domain.as_str(), node.op_type.as_str()) {
            (ML, "LabelEncoder" | "CategoryMapper" | "OneHotEncoder") => {
                spell_out_keys(node, reads_text);
                if let Some(keys) = self.join(&node.input) {
                    self.add_sites(
                        number,
                        node,
                        Some(keys),
                        &[
                            ("keys_strings", "keys_int64s"),
                            ("keys_tensor", "keys_int64s"),
                            ("cats_strings", "cats_int64s"),
                        ],
                    );
                }
                let lists = [("values_strings", "values_int64s"), ("values_tensor", "values_int64s")];
                let values = self.add_sites(number, node, None, &lists);
                if values.is_some() {
                    self.add_sites(
                        number,
                        node,
                        values,
                        &[("default_string", "default_int64"), ("default_tensor", "default_int64")],
                    );
                }
                values.map(Vocabularies::All)
            }
            (ML, "LinearClassifier" | "SVMClassifier" | "TreeEnsembleClassifier") if !reads_text => {
                let integers = if node.op_type.starts_with("Tree") { "classlabels_int64s" } else { "classlabels_ints" };
                self.add_sites(number, node, None, &[("classlabels_strings", integers)]).map(Vocabularies::All)
            }
            (_, "Constant") => {
                let lists = [("value", "value"), ("value_strings", "value_ints"), ("value_string", "value_int")];
                self.add_sites(number, node, None, &lists).map(Vocabularies::All)
            }
            (_, "Shape" | "Size") => None,
            // Two unknown texts would be equal, so one side must be the model's own.
            (_, "Equal") if node.input.iter().any(|name| self.each(name).is_none()) => self.join(&node.input).and(None),
            (_, "Where") => {
                let width = node.input.iter().filter_map(|name| self.each(name)).map(<[_]>::len).max();
                self.join(&node.input)
                    .map(|all| width.map_or(Vocabularies::All(all), |width| Vocabularies::Each(vec![all; width])))
            }
            (_, operator) if MOVEMENTS.split(' ').any(|own| own == operator) => {
                self.columns(node).map(Vocabularies::Each).or_else(|| self.join(&node.input).map(Vocabularies::All))
            }
            _ => return false,
        };
        self.tensors.extend(node.output.first().cloned().zip(result));
        true
    }

    /// Notes the texts in these attributes, and gives their vocabulary if there are any.
    fn add_sites(
        &mut self,
        number: usize,
        node: &Node,
        mut vocabulary: Option<usize>,
        names: &[(&str, &'static str)],
    ) -> Option<usize> {
        for (place, attribute) in node.attribute.iter().enumerate() {
            let texts =
                attribute.strings.iter().chain(&attribute.s).chain(attribute.t.iter().flat_map(|own| &own.string_data));
            let texts = Vec::from_iter(texts.cloned());
            if let Some(&(_, renamed)) = names.iter().find(|(name, _)| *name == attribute.name && !texts.is_empty()) {
                let own = *vocabulary.get_or_insert_with(|| self.joined.new_set());
                self.sites.push((Site::Attribute(number, place, renamed), own, texts));
            }
        }
        vocabulary
    }

    /// Gives each vocabulary's texts. Its longest list comes first, so that positions are those that the encoder has.
    fn rewrite(&mut self, graph: &mut Graph) -> HashMap<usize, Vec<Text>> {
        let (mut vocabularies, mut positions) = (HashMap::<_, Vec<Text>>::new(), HashMap::new());
        self.sites.sort_by_key(|(.., texts)| std::cmp::Reverse(texts.len()));
        for (site, vocabulary, texts) in std::mem::take(&mut self.sites) {
            let root = self.joined.find(vocabulary);
            let position = |text: Text| {
                *positions.entry((root, text)).or_insert_with_key(|(_, text)| {
                    let known = vocabularies.entry(root).or_default();
                    known.push(text.clone());
                    known.len() as i64 - 1
                })
            };
            let ints = Vec::from_iter(texts.into_iter().map(position));
            let as_integers = |tensor: &mut Tensor, ints| (tensor.data_type, tensor.int64_data) = (INT64, ints);
            match site {
                Site::Weight(number) => as_integers(&mut graph.initializer[number], ints),
                Site::Attribute(number, place, name) => {
                    let attributes = &mut graph.node[number].attribute;
                    if let Some(tensor) = attributes[place].t.as_mut().filter(|_| name == "value") {
                        as_integers(tensor, ints);
                        continue;
                    }
                    attributes.iter_mut().filter(|own| own.name == name).for_each(|own| own.name.clear());
                    let (i, ints) =
                        if name.ends_with('s') { (None, ints) } else { (ints.first().copied(), Vec::new()) };
                    attributes[place] = Attribute { name: name.into(), i, ints, ..Attribute::default() };
                }
            }
        }
        for node in graph.node.iter_mut().filter(|node| node.domain == ML) {
            node.attribute.retain(|own| !own.name.is_empty() && own.name != "default_string");
        }
        vocabularies
    }
}

const MOVEMENTS: &str = "ArrayFeatureExtractor Concat Expand Flatten Gather GatherElements Identity Reshape Slice Squeeze \
    Tile Transpose Unsqueeze";

/// The older encoders have one list for both directions.
fn spell_out_keys(node: &mut Node, reads_text: bool) {
    let [texts, integers] =
        if reads_text { ["keys_strings", "values_int64s"] } else { ["values_strings", "keys_int64s"] };
    if let Some(classes) = node.attribute.iter().find(|own| own.name == "classes_strings") {
        let ints = (0..classes.strings.len() as i64).collect();
        node.attribute.push(Attribute { name: integers.into(), ints, ..Attribute::default() });
    }
    for attribute in node.attribute.iter_mut().filter(|_| node.op_type != "OneHotEncoder") {
        match attribute.name.as_str() {
            "classes_strings" | "cats_strings" => attribute.name = texts.into(),
            "cats_int64s" => attribute.name = integers.into(),
            _ => {}
        }
    }
}
