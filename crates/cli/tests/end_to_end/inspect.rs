//! `modelc inspect`. The ignored test needs Chromium.

use crate::workbench::Workbench;
use serde_json::{Value, json};

fn facts(bench: &Workbench, arguments: &str) -> Value {
    serde_json::from_str(&bench.succeeds(&format!("modelc inspect {arguments} --json")).stdout).unwrap()
}

fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

fn sum(list: &Value, key: &str) -> u64 {
    list.as_array().unwrap().iter().map(|item| item[key].as_u64().unwrap()).sum()
}

#[test]
fn the_figures_are_those_of_a_build() {
    let bench = Workbench::new();
    for options in ["", "--io arena --ram-budget min", "--scratch separate --target cortex-m4"] {
        bench.succeeds(&format!("modelc build digits/net.json -o net.c --report report.json {options}"));
        let report: Value = serde_json::from_slice(&bench.read("report.json")).unwrap();
        let facts = facts(&bench, &format!("digits/net.json {options}"));
        for key in ["arena_bytes", "scratch_bytes", "data_bytes", "macs", "data"] {
            assert_eq!(facts[key], report[key], "{key} with {options:?}");
        }
        assert_eq!([sum(&facts["layers"], "macs"), sum(&facts["steps"], "macs")], [48_640; 2]);
        let peak = facts["alive_bytes"].as_array().unwrap().iter().filter_map(Value::as_u64).max().unwrap();
        let bound = ["arena_lower_bound_bytes", "scratch_lower_bound_bytes"].map(|key| report[key].as_u64().unwrap());
        assert!((bound[0] + bound[1]..=bound[0] + bound[1] + 256).contains(&peak), "{peak} against {bound:?}");
    }
}

#[test]
fn the_text_tells_what_each_layer_becomes() {
    let ran = Workbench::new().succeeds("modelc inspect digits/net.json");
    let row = |operator: &str| {
        let line = ran.stdout.lines().find(|line| line.contains(&format!("  {operator}  "))).unwrap();
        line.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert!(row("Conv").starts_with("0 9,216 640 4,096 f32[1, 16, 8, 8] Conv "), "{}", row("Conv"));
    assert!(row("Relu").contains("fused into 0"), "{}", row("Relu"));
    ran.prints("image: f32[1, 1, 8, 8]").prints("at its peak").prints("obstacles   none");
}

/// Its names would break out of a page that took them for anything but text.
const OBSTINATE: &str = r#"{
  "modelc": 1,
  "inputs": [{"name": "x", "shape": [1, "seq"]}, {"name": "y", "shape": [2]}],
  "nodes": [
    {"op": "Relu", "name": "</script><script>document.title='broken'</script>", "inputs": ["x"], "outputs": ["a"]},
    {"op": "Mystery", "name": "<img src=x>/* SCRIPT */", "inputs": ["y"], "outputs": ["b"]}
  ],
  "outputs": ["a", "b"]
}"#;

#[test]
fn a_model_that_does_not_compile_shows_its_layers_and_every_obstacle() {
    let bench = Workbench::new();
    bench.write("net.json", OBSTINATE);
    bench.succeeds("modelc inspect net.json").prints("x: f32[1, seq]").prints("--dim seq=").prints("(Mystery)");
    let facts = facts(&bench, "net.json");
    assert_eq!((&facts["compiles"], facts["obstacles"].as_array().unwrap().len()), (&json!(false), 2));
    assert_eq!(column(&facts["layers"], "operator"), json!(["Relu", "Mystery"]));
    bench.succeeds("modelc inspect digits/net.json --ram-budget 1").prints("help: pass --ram-budget ");
    bench.succeeds("modelc inspect net.json --dim seq=4 --output a").prints("x: f32[1, 4], declared as [1, seq]");
    bench.exits(1, "modelc inspect missing.onnx");
    bench.exits(1, "modelc inspect net.json --html net.json");
    assert_eq!(bench.text("net.json"), OBSTINATE);
}

#[test]
fn a_profile_times_every_step() {
    let facts = facts(&Workbench::new(), "gru/net.json --profile");
    let times = column(&facts["steps"], "seconds");
    assert!(
        times.as_array().is_some_and(|times| times.len() > 1 && times.iter().all(|time| time.as_f64() > Some(0.0)))
    );
}

/// The page's elements after its script has run, without the scripts.
fn in_browser(bench: &Workbench, fragment: &str) -> String {
    let (page, profile) = (bench.path("page.html"), bench.path("profile"));
    let flags =
        format!("--headless --no-sandbox --disable-background-networking --user-data-dir={}", profile.display());
    let dom = bench.succeeds(&format!("chromium {flags} --dump-dom file://{}#{fragment}", page.display())).stdout;
    dom.split_once("<script").unwrap().0.into()
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_works_in_a_browser() {
    let bench = Workbench::new();
    bench.succeeds("modelc inspect digits/net.json --html page.html").prints("wrote ");
    let (facts, dom) = (facts(&bench, "digits/net.json"), in_browser(&bench, "step=0"));
    for (kind, list) in [("layer", "layers"), ("step", "steps"), ("tensor", "tensors"), ("constant", "data")] {
        assert_eq!(
            dom.matches(&format!("data-item=\"{kind}=")).count(),
            facts[list].as_array().unwrap().len(),
            "{kind}"
        );
    }
    assert!(dom.contains("class=\"row related\" data-item=\"layer=1\"") && dom.contains("<dd>9,216</dd>"), "{dom}");
    assert!(in_browser(&bench, "search=relu").contains("class=\"row match\" data-item=\"layer=1\""));

    bench.write("net.json", OBSTINATE);
    bench.succeeds("modelc inspect net.json --html page.html");
    let dom = in_browser(&bench, "layer=1");
    assert!(dom.contains("<title>net.json - modelc inspect</title>") && dom.contains("--dim seq="), "{dom}");
    assert!(dom.contains("<h2>&lt;img src=x&gt;/* SCRIPT */</h2>"), "{dom}");
}
