//! Evaluates a chat template once, into the text that goes around each message.

use crate::Result;
use minijinja::{Environment, Error, ErrorKind, Value, context};

/// No template has these of its own.
const MARKS: [&str; 3] = ["\u{e000}first\u{e001}", "\u{e000}reply\u{e001}", "\u{e000}second\u{e001}"];
/// The steps that one evaluation may take.
const FUEL: u64 = 1_000_000;

#[derive(Debug, PartialEq, Eq)]
pub struct Turns {
    /// Before the first message.
    pub opening: String,
    /// From the end of a reply to the next message.
    pub between: String,
    /// From a message to its reply.
    pub closing: String,
    /// Whether messages lose the white space at their ends.
    pub trims: bool,
}

/// A special token is its text, or an object that has it.
fn token(config: &serde_json::Value, key: &str) -> String {
    config[key].as_str().or(config[key]["content"].as_str()).unwrap_or_default().into()
}

impl Turns {
    /// From the contents of `tokenizer_config.json`. None if it has no template.
    pub fn of(config: &serde_json::Value, system: Option<&str>) -> Result<Option<Self>> {
        let named = config["chat_template"].as_array().and_then(|all| all.iter().find(|one| one["name"] == "default"));
        let Some(template) = named.map_or(&config["chat_template"], |one| &one["template"]).as_str() else {
            return Ok(None);
        };
        // Jinja reads any end of a line as one.
        let template = template.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        // These tags only mark the replies for training.
        let tags = [("generation", "if true"), ("endgeneration", "endif")];
        let spellings = ["{% ", "{%- "]
            .into_iter()
            .flat_map(|open| tags.map(|(tag, plain)| (format!("{open}{tag} "), format!("{open}{plain} "))));
        let template = spellings.fold(template, |text, (tag, plain)| text.replace(&tag, &plain));
        let render = |contents: &[&str]| render(&template, config, system, contents).map_err(|error| error.to_string());
        let (one, three) = (render(&MARKS[..1])?, render(&MARKS)?);
        let parts =
            one.split_once(MARKS[0]).zip(three.split_once(MARKS[1]).and_then(|(_, rest)| rest.split_once(MARKS[2])));
        let is_even = |((opening, closing), (_, last)): &((&str, &str), (&str, &str))| {
            three.starts_with(&format!("{opening}{}", MARKS[0])) && last == closing && !closing.contains(MARKS[0])
        };
        let ((opening, closing), (between, _)) =
            parts.filter(is_even).ok_or("it rewrites earlier turns as a conversation grows")?;
        let trims = !render(&[&format!(" {} ", MARKS[0])])?.starts_with(&format!("{opening} "));
        Ok(Some(Self { opening: opening.into(), between: between.into(), closing: closing.into(), trims }))
    }
}

/// As transformers does, with the user and the assistant taking turns.
fn render(
    template: &str,
    config: &serde_json::Value,
    system: Option<&str>,
    contents: &[&str],
) -> std::result::Result<String, Error> {
    let mut environment = Environment::new();
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    environment.set_fuel(Some(FUEL));
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment
        .add_function("raise_exception", |why: String| Err::<(), _>(Error::new(ErrorKind::InvalidOperation, why)));
    if !template.contains("strftime_now is defined") {
        // A file that is built once knows no date.
        environment.add_function("strftime_now", |_: String| "unknown");
    }
    let turns = ["user", "assistant"].into_iter().cycle().zip(contents.iter().copied());
    let messages = system.map(|content| ("system", content)).into_iter().chain(turns);
    let messages: Vec<Value> = messages.map(|(role, content)| context! { role, content }).collect();
    let [bos_token, eos_token] = ["bos_token", "eos_token"].map(|key| token(config, key));
    environment.render_str(template, context! { messages, bos_token, eos_token, add_generation_prompt => true })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn turns(template: &str, system: Option<&str>) -> Result<Option<Turns>> {
        Turns::of(&json!({"chat_template": template, "bos_token": {"content": "<s>"}, "eos_token": "</s>"}), system)
    }

    #[test]
    fn a_template_becomes_the_text_around_messages() {
        let template = "{{ bos_token }}{% for m in messages %}[{{ m.role.upper() }}]\n\
                        {%- generation %}{{ m['content'] | trim }}{% endgeneration %}{{ eos_token }}\n{% endfor %}\n\
                        {% if add_generation_prompt %}[ASSISTANT]{% endif %}";
        let [opening, between, closing] =
            ["<s>[SYSTEM]Be brief.</s>\n[USER]", "</s>\n[USER]", "</s>\n[ASSISTANT]"].map(String::from);
        assert_eq!(turns(template, Some("Be brief.")), Ok(Some(Turns { opening, between, closing, trims: true })));
        assert_eq!(turns(&format!("\u{feff}{}", template.replace('\n', "\r\n")), None), turns(template, None));
        assert!(!turns(&template.replace(" | trim", ""), None).unwrap().unwrap().trims);
    }

    #[test]
    fn what_cannot_be_followed_is_refused() {
        assert!(
            turns("{{ messages | length }}{% for m in messages %}{{ m.content }}{% endfor %}", None)
                .unwrap_err()
                .contains("rewrites")
        );
        assert!(turns("{{ raise_exception('no system role') }}", None).unwrap_err().contains("no system role"));
        assert!(turns("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", None).is_err());
    }
}
