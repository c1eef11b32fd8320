//! Rolls the pieces of a layer into a loop. They differ in nothing but offsets, which grow evenly.

use modelc_loops::{Action, Index, TransferKind, Trips, VarId};

/// Two pieces that take turns in two pages, each with its wait, its start and its call; or a batch of rows.
const LONGEST_TRIP: usize = 8;
const LEAST_TRIPS: usize = 3;

fn offsets(action: &mut Action, visit: &mut dyn FnMut(&mut Index)) {
    match action {
        Action::Call(call) => call.buffers.iter_mut().for_each(|address| visit(&mut address.offset)),
        Action::Transfer(transfer) if transfer.kind != TransferKind::Wait => visit(&mut transfer.offset),
        Action::Parallel(parts) => parts.iter_mut().flatten().for_each(|action| offsets(action, visit)),
        _ => {}
    }
}

/// An action with the constant parts of its offsets taken out, and those.
fn apart(action: &Action) -> (Action, Vec<isize>) {
    let (mut form, mut constants) = (action.clone(), Vec::new());
    offsets(&mut form, &mut |offset| constants.push(std::mem::take(&mut offset.constant)));
    (form, constants)
}

/// How many times the first `period` actions recur, their offsets moving on by the same amounts each time.
fn trips(actions: &[(Action, Vec<isize>)], period: usize) -> usize {
    let follows = |at: usize| {
        let ([first, second], trip) =
            ([at % period, at % period + period].map(|at| &actions[at]), (at / period) as isize);
        let expected = first.1.iter().zip(&second.1).map(|(first, second)| first + trip * (second - first));
        actions[at].0 == first.0 && expected.eq(actions[at].1.iter().copied())
    };
    1 + (period..actions.len()).take_while(|&at| follows(at)).count() / period
}

pub fn roll_pieces(actions: &mut Vec<Action>, counters: &mut Vec<String>) {
    for action in actions.iter_mut() {
        match action {
            Action::If { yes, no, .. } => [yes, no].into_iter().for_each(|inner| roll_pieces(inner, counters)),
            Action::Repeat { body, .. } => roll_pieces(body, counters),
            _ => {}
        }
    }
    let (flat, mut at) = (std::mem::take(actions), 0);
    let forms: Vec<_> = flat.iter().map(apart).collect();
    while at < flat.len() {
        let mut periods = (2..=LONGEST_TRIP).filter(|_| matches!(flat[at], Action::Transfer(_)));
        let Some(period) = periods.find(|&period| trips(&forms[at..], period) >= LEAST_TRIPS) else {
            actions.push(flat[at].clone());
            at += 1;
            continue;
        };
        let (counter, trips, mut body) =
            (VarId(counters.len()), trips(&forms[at..], period), flat[at..at + period].to_vec());
        counters.push(format!("piece{}", counter.0));
        for (action, (_, next)) in body.iter_mut().zip(&forms[at + period..]) {
            let mut next = next.iter();
            offsets(action, &mut |offset| {
                *offset =
                    &*offset + Index::var(counter) * (next.next().expect("the forms are equal") - offset.constant);
            });
        }
        actions.push(Action::Repeat { counter, trips: Trips::Fixed(trips), while_true: None, body });
        at += trips * period;
    }
}
