//! Reads TFLite files. Operators keep their names, in the domain `tflite`, and weights stay in the file's bytes.

mod control;
mod flatbuffer;
mod flexbuffer;
mod forms;
mod lists;
mod metadata;
mod private;
mod schema;
mod scope;
mod signatures;
mod sparse;
mod tensors;
mod variables;

use crate::network::{Attribute, Call, Declared, Network};
use crate::operators::TFLITE;
use crate::problem::{Refusal, Result, ensure};
use bytes::Bytes;
use control::Pause;
use flatbuffer::{Table, damaged, entry};
use modelc_ir::Tensor;
use modelc_ir::limits::{Allowance, MAX_NESTING};
use scope::Scope;
use std::collections::{BTreeSet, HashMap};
use tensors::{Entry, Names};
use variables::{Resource, Variable, Versions};

const SCHEMA_VERSION: u32 = 3;
/// A subgraph is read once for each operator that names it, so a file could multiply them without end.
const MAX_SUBGRAPHS: usize = 1 << 12;

pub(crate) fn recognises(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(b"TFL3")
}

pub(crate) fn read(file: &Bytes, entry: Option<&str>) -> Result<Network> {
    let allowance = Allowance::for_weights(file.len());
    let model = Table::root(file, &allowance)?;
    let version = model.number(0, 0u32)?;
    ensure!(version == SCHEMA_VERSION, "its TFLite schema has version {version}, and modelc reads {SCHEMA_VERSION}");
    let codes = model.tables(1)?.into_iter().map(Code::read).collect::<Result<_>>()?;
    let (graphs, buffers) = (model.tables(2)?, model.tables(4)?);
    let mut reader = Reader { file, codes, graphs, buffers, graphs_read: 0, initial: HashMap::new() };
    let signatures = signatures::read(model)?;
    let (main, note) = signatures::choose(&signatures, entry)?;
    // Signatures share their variables, so any of them may be the one that gives the first values.
    let others: BTreeSet<_> = signatures.iter().map(|other| other.subgraph).filter(|&other| other != main).collect();
    others.into_iter().try_for_each(|other| reader.initialise_as(other))?;
    let Scope { mut graph, variables, .. } = reader.subgraph(main, 0, &[])?;
    let (variables, states) = (variables::shared(&variables), variables::states(variables, &mut graph));
    let signatures = if entry.is_none() { signatures::names(&signatures, main) } else { Vec::new() };
    let description = Some(model.text(3)?.trim().to_owned()).filter(|text| !text.is_empty());
    let metadata = description
        .map(|text| ("description".to_owned(), text))
        .into_iter()
        .chain(metadata::read(model, main as usize))
        .collect();
    Ok(Network {
        metadata,
        graph,
        states,
        signatures,
        variables,
        notes: Vec::from_iter(note),
        declarations_bind: true,
        ..Network::default()
    })
}

#[derive(Clone)]
struct Code {
    name: String,
    is_custom: bool,
}

impl Code {
    fn read(table: Table) -> Result<Self> {
        // The first field for the code has one byte. Files since then fill in both.
        let builtin = schema::operator_name(table.number(3, 0i32)?.max(table.number(0, 0u8)?.into()));
        let is_custom = builtin == "CUSTOM";
        Ok(Self { name: if is_custom { table.text(1)? } else { builtin }, is_custom })
    }
}

struct Reader<'f> {
    file: &'f Bytes,
    codes: Vec<Code>,
    graphs: Vec<Table<'f>>,
    buffers: Vec<Table<'f>>,
    graphs_read: usize,
    /// What the model's initialising subgraph assigns.
    initial: HashMap<Resource, (Declared, Result<Tensor>)>,
}

impl<'f> Reader<'f> {
    fn open(&mut self, number: i32) -> Result<(Table<'f>, Scope)> {
        self.graphs_read += 1;
        ensure!(self.graphs_read <= MAX_SUBGRAPHS, "it uses subgraphs more than {MAX_SUBGRAPHS} times");
        let (table, mut names) = (*entry(&self.graphs, number, "subgraph")?, Names::default());
        let tensors = tensors::read(self.file, &self.buffers, table, &mut names)?;
        Ok((table, Scope { number, tensors, names, ..Scope::default() }))
    }

    fn code(&self, operator: Table) -> Result<Code> {
        entry(&self.codes, operator.number(0, 0u32)?, "operator code").cloned()
    }

    /// `handles` says what each argument stands for, if it is a handle.
    fn subgraph(&mut self, number: i32, depth: usize, handles: &[Option<Resource>]) -> Result<Scope> {
        ensure!(depth <= MAX_NESTING, "its subgraphs call themselves, or are nested more than {MAX_NESTING} deep");
        let (table, mut scope) = self.open(number)?;
        scope.depth = depth;
        for (place, tensor) in (0..).zip(&scope.tensors).filter(|(_, tensor)| tensor.is_variable) {
            let (first, latest) = (tensor.declared.clone(), tensor.declared.name.clone());
            scope
                .variables
                .insert(Variable::Tensor(number, place), Versions { first, initial: tensor.zeros(table), latest });
        }
        let (inputs, outputs) = (table.numbers::<i32>(1)?, table.numbers::<i32>(2)?);
        scope.dequantize_blocks()?;
        let mut ports = HashMap::new();
        if depth == 0 {
            inputs.iter().try_for_each(|&input| scope.name_batch(input))?;
            ports = scope.complex_ports(&inputs, &outputs)?;
        }
        for (place, &input) in inputs.iter().enumerate() {
            match handles.get(place) {
                Some(Some(resource)) => drop(scope.handles.insert(input, resource.clone())),
                _ => scope.graph.inputs.push(ports.get(&input).unwrap_or(&scope.tensor(input)?.declared).clone()),
            }
        }
        let mut pauses = Vec::new();
        for operator in table.tables(3)? {
            self.operator(operator, &mut scope, &mut pauses)?;
        }
        for &output in &outputs {
            let handle = scope.handles.get(&output).filter(|_| depth > 0).cloned();
            let declared = Declared { name: scope.name(output)?, ..scope.tensor(output)?.declared.clone() };
            scope.graph.outputs.extend(handle.is_none().then(|| ports.get(&output).cloned().unwrap_or(declared)));
            scope.returned_handles.push(handle);
        }
        ensure!(
            depth == 0 || pauses.is_empty(),
            "a CIRCULAR_BUFFER that ends a call inside IF or WHILE is not supported"
        );
        ensure!(pauses.len() <= MAX_NESTING, "more than {MAX_NESTING} of its CIRCULAR_BUFFERs end a call early");
        control::skip_after(pauses, table, &mut scope, &outputs)?;
        let computed = BTreeSet::from_iter(scope.graph.nodes.iter().flat_map(|node| &node.outputs).cloned());
        for (number, Entry { mut declared, stored, is_variable, dims, .. }) in
            (0..).zip(std::mem::take(&mut scope.tensors))
        {
            // A constant with no elements has no data to be known by.
            let empty = declared.ty.filter(|_| dims.contains(&0) && !computed.contains(&declared.name));
            let stored = stored.or(empty.map(|ty| Ok(Tensor::from_bytes(ty, dims, Bytes::new())?)));
            let weight = stored.filter(|_| !is_variable && !inputs.contains(&number));
            scope.graph.weights.extend(weight.map(|value| (declared.name.clone(), value)));
            // Older files cannot tell a scalar from a tensor whose shape they do not know.
            declared.dims.take_if(|dims| dims.is_empty() || declared.has_guessed_names);
            scope.graph.inner.push(declared);
        }
        lists::find_updates(&mut scope.graph, &mut scope.names);
        Ok(scope)
    }

    /// Adds a node to the graph, unless the operator only keeps the books of variables.
    fn operator(&mut self, operator: Table, scope: &mut Scope, pauses: &mut Vec<Pause>) -> Result<()> {
        let Code { name, is_custom } = self.code(operator)?;
        let (inputs, outputs) = (operator.numbers::<i32>(1)?, operator.numbers::<i32>(2)?);
        let (input, output) = (|n: i32| entry(&inputs, n, "input").copied(), || entry(&outputs, 0, "output").copied());
        let mut call = Call {
            domain: TFLITE.into(),
            operator: name.clone(),
            inputs: scope.names(&inputs)?,
            outputs: scope.names(&outputs)?,
            attributes: if is_custom { custom_options(operator, &name)? } else { schema::attributes(operator)? },
            ..Call::default()
        };
        let (mut written, mut goes_on): (&[i32], _) = (&[], None);
        match name.as_str() {
            "CALL_ONCE" => return self.initialise(operator),
            "VAR_HANDLE" => return scope.note_handle(operator),
            "ASSIGN_VARIABLE" => {
                let (value, scale) = (scope.name(input(1)?)?, scope.tensor(input(1)?)?.declared.scale_and_zero_point());
                let versions = self.resource(scope, input(0)?, input(1)?)?;
                if versions.first.scale_and_zero_point() == scale {
                    versions.latest = value;
                    return Ok(());
                }
                // A variable keeps one scale, and reading is what converts between two.
                let (_, next) = scope.rewrite(&Variable::Resource(scope.resource(input(0)?)?))?;
                call = forms::call("READ_VARIABLE", vec![value], next);
            }
            "READ_VARIABLE" => call.inputs = vec![self.resource(scope, input(0)?, output()?)?.latest.clone()],
            "IF" | "WHILE" | "STABLEHLO_CASE" | "STABLEHLO_COMPOSITE" => call = self.control(name, operator, scope)?,
            "STABLEHLO_REDUCE_WINDOW" => call.attributes.push(self.reduce_function(operator, 5)?),
            "STABLEHLO_SCATTER" => call.attributes.push(self.reduce_function(operator, 6)?),
            "SVDF" | "RNN" | "UNIDIRECTIONAL_SEQUENCE_RNN" => written = &[4],
            "BIDIRECTIONAL_SEQUENCE_RNN" => written = &[4, 8],
            // The kind with five inputs is refused.
            "LSTM" | "UNIDIRECTIONAL_SEQUENCE_LSTM" if inputs.len() != 5 => written = &[18, 19],
            "BIDIRECTIONAL_SEQUENCE_LSTM" => written = &[35, 36, 37, 38],
            "CIRCULAR_BUFFER" => {
                // Its output is a variable in the file. Here its history is one, and the output is computed.
                scope.variables.remove(&Variable::Tensor(scope.number, output()?));
                if private::settle_stride(&mut call, scope.tensor(output()?)?)? > 1 && outputs.len() == 1 {
                    goes_on = Some(scope.names.unique(format!("{}/ready", call.label())));
                }
                call.outputs.resize(2, goes_on.clone().unwrap_or_default());
            }
            _ => {}
        }
        for &place in written {
            call.outputs.push(scope.rewrite(&Variable::Tensor(scope.number, input(place)?))?.1);
        }
        if is_custom {
            outputs.iter().try_for_each(|&output| scope.name_batch(output))?;
        } else {
            scope.mark_forms(&mut call, &inputs, &outputs);
        }
        if is_custom && is_known(&call.operator) {
            add_private_state(operator, &mut call, scope, input(0)?, output()?)?;
        }
        scope.graph.nodes.push(call);
        let nodes_before = scope.graph.nodes.len();
        pauses.extend(goes_on.map(|goes_on| Pause { nodes_before, goes_on, variables: scope.variables.clone() }));
        Ok(())
    }

    /// The variable behind a handle, which has the type and shape of the tensor `like`.
    fn resource<'s>(&self, scope: &'s mut Scope, handle: i32, like: i32) -> Result<&'s mut Versions> {
        let (resource, like) = (scope.resource(handle)?, scope.tensor(like)?);
        let variable = Variable::Resource(resource.clone());
        if !scope.variables.contains_key(&variable) {
            let initial = match self.initial.get(&resource) {
                Some((declared, value)) => {
                    value.clone().map(|value| variables::requantized(value, declared, &like.declared))
                }
                None => like.zeros(self.graphs[0]),
            };
            let name = if resource.1.is_empty() { "variable".into() } else { resource.1 };
            scope.declare(&variable, &Declared { name, ..like.declared.clone() }, &initial);
        }
        Ok(scope.variables.get_mut(&variable).expect("it was just declared"))
    }

    /// Follows the `CALL_ONCE`s of a subgraph that is not compiled.
    fn initialise_as(&mut self, subgraph: i32) -> Result<()> {
        for operator in entry(&self.graphs, subgraph, "subgraph")?.tables(3)? {
            if self.code(operator)?.name == "CALL_ONCE" {
                self.initialise(operator)?;
            }
        }
        Ok(())
    }

    /// Takes the first values of variables from the subgraph that a `CALL_ONCE` names.
    fn initialise(&mut self, call_once: Table) -> Result<()> {
        let options = call_once.table(4)?.ok_or_else(|| damaged("CALL_ONCE names no subgraph"))?;
        let (table, mut scope) = self.open(options.number(0, 0)?)?;
        for operator in table.tables(3)? {
            match (self.code(operator)?.name.as_str(), &operator.numbers::<i32>(1)?[..]) {
                ("VAR_HANDLE", _) => scope.note_handle(operator)?,
                ("ASSIGN_VARIABLE", &[handle, value]) => {
                    let computed = || Err(Refusal::new("CALL_ONCE computes its first value, which is not supported"));
                    let Entry { declared, stored, .. } = scope.tensor(value)?;
                    self.initial
                        .insert(scope.resource(handle)?, (declared.clone(), stored.clone().unwrap_or_else(computed)));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn is_known(operator: &str) -> bool {
    crate::operators::find(TFLITE, operator, 1, String::new).is_ok()
}

/// The bytes, and for an operator that modelc knows also what they say.
fn custom_options(operator: Table, name: &str) -> Result<Vec<(String, Attribute)>> {
    let bytes = operator.data(5, 9)?;
    operator.spend(bytes.len())?;
    let mut attributes = vec![("custom_options".into(), Attribute::Text(bytes.to_vec()))];
    if is_known(name) {
        attributes.extend(schema::mediapipe_attributes(name, bytes).map_or_else(|| flexbuffer::attributes(bytes), Ok)?);
    }
    Ok(attributes)
}

fn add_private_state(operator: Table, call: &mut Call, scope: &mut Scope, input: i32, output: i32) -> Result<()> {
    for (part, like) in private::parts(call, scope.tensor(input)?, scope.tensor(output)?)? {
        let variable = Variable::Private(scope.number, output, part);
        let declared = Declared { name: format!("{}/{part}", call.label()), ..like.declared.clone() };
        let first = scope.declare(&variable, &declared, &like.zeros(operator)).latest.clone();
        let (now, next) = if like.dims.contains(&0) { (first, String::new()) } else { scope.rewrite(&variable)? };
        call.inputs.push(now);
        call.outputs.push(next);
    }
    Ok(())
}
