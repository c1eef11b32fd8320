//! Reads TFLite files. Operators keep their names, in the domain `tflite`, and weights stay in the file's bytes.

mod flatbuffer;
mod schema;
mod tensors;
mod variables;

use crate::network::{Attribute, Call, Declared, DeclaredDim, Network, Subgraph};
use crate::operators::TFLITE;
use crate::problem::{Refusal, Result, ensure};
use bytes::Bytes;
use flatbuffer::{Table, damaged, entry};
use std::collections::HashMap;
use tensors::{Entry, Names};
use variables::{Resource, Variable, Variables};

const SCHEMA_VERSION: u32 = 3;
/// A subgraph is read once for each operator that names it, so a file could multiply them without end.
const MAX_SUBGRAPHS: usize = 1 << 12;
const MAX_NESTING: usize = 32;

pub(crate) fn recognises(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(b"TFL3")
}

pub(crate) fn read(file: &Bytes) -> Result<Network> {
    let model = Table::root(file)?;
    let version = model.number(0, 0u32)?;
    ensure!(version == SCHEMA_VERSION, "its TFLite schema has version {version}, and modelc reads {SCHEMA_VERSION}");
    let codes = model.tables(1)?.into_iter().map(Code::read).collect::<Result<_>>()?;
    let mut reader = Reader { file, codes, graphs: model.tables(2)?, buffers: model.tables(4)?, graphs_read: 0 };
    let (graph, states) = reader.subgraph(0, 0)?;
    let description = Some(model.text(3)?.trim().to_owned()).filter(|text| !text.is_empty());
    let metadata = description.map(|text| ("description".to_owned(), text)).into_iter().collect();
    Ok(Network { metadata, graph, states, declarations_bind: true, ..Network::default() })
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
}

/// The tensors of the subgraph that is being read.
struct Scope {
    tensors: Vec<Entry>,
    names: Names,
    variables: Variables,
    /// What the tensors that are handles stand for.
    handles: HashMap<i32, Resource>,
}

impl Scope {
    fn tensor(&self, number: i32) -> Result<&Entry> {
        entry(&self.tensors, number, "tensor")
    }

    /// The name of the tensor's present value; empty for an operand that is left out.
    fn name(&self, number: i32) -> Result<String> {
        match self.variables.latest(&Variable::Tensor(number)) {
            Some(latest) => Ok(latest.clone()),
            None if number == -1 => Ok(String::new()),
            None => Ok(self.tensor(number)?.declared.name.clone()),
        }
    }

    fn note_handle(&mut self, operator: Table) -> Result<()> {
        let options = operator.table(4)?.ok_or_else(|| damaged("a variable has no name"))?;
        let handle = *entry(&operator.numbers(2)?, 0, "output")?;
        self.handles.insert(handle, (options.text(0)?, options.text(1)?));
        Ok(())
    }

    /// The variable behind a handle, which has the type and shape of the tensor `like`.
    fn resource(&mut self, handle: i32, like: i32) -> Result<Variable> {
        let resource = self.handles.get(&handle).ok_or_else(|| damaged("a variable is used without a handle"))?;
        let (variable, name) = (Variable::Resource(resource.clone()), &resource.1);
        let name = || self.names.unique(if name.is_empty() { "variable".into() } else { name.clone() });
        self.variables.declare(&variable, entry(&self.tensors, like, "tensor")?, name);
        Ok(variable)
    }

    /// Names the leading dimension, if it is open, so that one option sizes all tensors that have it.
    fn name_batch(&mut self, number: i32) -> Result<()> {
        self.tensor(number)?;
        if let Some([first @ DeclaredDim::Unknown, _, ..]) = self.tensors[number as usize].declared.dims.as_deref_mut()
        {
            *first = DeclaredDim::Named("batch".into());
        }
        Ok(())
    }
}

impl<'f> Reader<'f> {
    fn open(&mut self, number: i32) -> Result<(Table<'f>, Scope)> {
        self.graphs_read += 1;
        ensure!(self.graphs_read <= MAX_SUBGRAPHS, "it uses subgraphs more than {MAX_SUBGRAPHS} times");
        let (table, mut names) = (*entry(&self.graphs, number, "subgraph")?, Names::default());
        let tensors = tensors::read(self.file, &self.buffers, table, &mut names)?;
        Ok((table, Scope { tensors, names, variables: Variables::default(), handles: HashMap::new() }))
    }

    fn code(&self, operator: Table) -> Result<Code> {
        entry(&self.codes, operator.number(0, 0u32)?, "operator code").cloned()
    }

    /// The graph and its states.
    fn subgraph(&mut self, number: i32, depth: usize) -> Result<(Subgraph, Vec<(String, String)>)> {
        ensure!(depth < MAX_NESTING, "its subgraphs call themselves, or are nested more than {MAX_NESTING} deep");
        let (table, mut scope) = self.open(number)?;
        let mut graph = Subgraph::default();
        for (number, tensor) in (0..).zip(&scope.tensors).filter(|(_, tensor)| tensor.is_variable) {
            ensure!(depth == 0, "variable tensors inside IF and WHILE are not supported");
            scope.variables.declare(&Variable::Tensor(number), tensor, || tensor.declared.name.clone());
        }
        let inputs = table.numbers::<i32>(1)?;
        for &input in &inputs {
            if depth == 0 {
                scope.name_batch(input)?;
            }
            graph.inputs.push(scope.tensor(input)?.declared.clone());
        }
        for operator in table.tables(3)? {
            graph.nodes.extend(self.call(operator, &mut scope, depth)?);
        }
        for output in table.numbers(2)? {
            graph.outputs.push(Declared { name: scope.name(output)?, ..scope.tensor(output)?.declared.clone() });
        }
        for (number, Entry { mut declared, stored, is_variable, .. }) in (0..).zip(scope.tensors) {
            let is_input = inputs.contains(&number);
            graph
                .weights
                .extend(stored.filter(|_| !is_variable && !is_input).map(|value| (declared.name.clone(), value)));
            // Older files cannot tell a scalar from a tensor whose shape they do not know.
            declared.dims.take_if(|dims| dims.is_empty());
            graph.inner.push(declared);
        }
        let states = scope.variables.finish(&mut graph);
        Ok((graph, states))
    }

    /// None for an operator that only keeps the books of variables.
    fn call(&mut self, operator: Table, scope: &mut Scope, depth: usize) -> Result<Option<Call>> {
        let Code { name, is_custom } = self.code(operator)?;
        let (inputs, outputs) = (operator.numbers::<i32>(1)?, operator.numbers::<i32>(2)?);
        let names = |numbers: &[i32]| numbers.iter().map(|&number| scope.name(number)).collect::<Result<Vec<_>>>();
        let mut call =
            Call { domain: TFLITE.into(), inputs: names(&inputs)?, outputs: names(&outputs)?, ..Call::default() };
        let input = |n: i32| entry(&inputs, n, "input").copied();
        let uses_variables = matches!(name.as_str(), "CALL_ONCE" | "VAR_HANDLE" | "ASSIGN_VARIABLE" | "READ_VARIABLE");
        ensure!(depth == 0 || !uses_variables, "{name} inside IF and WHILE is not supported");
        let mut written: &[i32] = &[];
        match name.as_str() {
            "CALL_ONCE" => return self.initialise(operator, &mut scope.variables).map(|()| None),
            "VAR_HANDLE" => return scope.note_handle(operator).map(|()| None),
            "ASSIGN_VARIABLE" => {
                let variable = scope.resource(input(0)?, input(1)?)?;
                scope.variables.write(&variable, call.inputs.swap_remove(1));
                return Ok(None);
            }
            "READ_VARIABLE" => {
                let variable = scope.resource(input(0)?, *entry(&outputs, 0, "output")?)?;
                call.inputs = scope.variables.latest(&variable).into_iter().cloned().collect();
            }
            "SVDF" => written = &[4],
            "UNIDIRECTIONAL_SEQUENCE_LSTM" => written = &[18, 19],
            _ => {}
        }
        for &place in written {
            let variable = Variable::Tensor(input(place)?);
            let latest = scope.variables.latest(&variable).ok_or_else(|| damaged(format!("{name} has no variable")))?;
            let next = scope.names.unique(format!("{latest}/next"));
            call.outputs.push(next.clone());
            scope.variables.write(&variable, next);
        }
        call.attributes = if is_custom {
            outputs.iter().try_for_each(|&output| scope.name_batch(output))?;
            vec![("custom_options".into(), Attribute::Text(operator.data(5, 9)?.to_vec()))]
        } else {
            schema::attributes(operator, |number| Ok(Attribute::Graph(self.subgraph(number, depth + 1)?.0)))?
        };
        Ok(Some(Call { operator: name, ..call }))
    }

    /// Takes the first values of variables from the subgraph that a `CALL_ONCE` names.
    fn initialise(&mut self, call_once: Table, variables: &mut Variables) -> Result<()> {
        let options = call_once.table(4)?.ok_or_else(|| damaged("CALL_ONCE names no subgraph"))?;
        let (table, mut scope) = self.open(options.number(0, 0)?)?;
        for operator in table.tables(3)? {
            match (self.code(operator)?.name.as_str(), &operator.numbers::<i32>(1)?[..]) {
                ("VAR_HANDLE", _) => scope.note_handle(operator)?,
                ("ASSIGN_VARIABLE", &[handle, value]) => {
                    let resource = scope.handles.get(&handle).ok_or_else(|| damaged("a variable has no handle"))?;
                    let computed = || Err(Refusal::new("CALL_ONCE computes its first value, which is not supported"));
                    variables
                        .initial
                        .insert(resource.clone(), scope.tensor(value)?.stored.clone().unwrap_or_else(computed));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
