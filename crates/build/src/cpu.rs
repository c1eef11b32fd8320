//! Names this machine's processor, so that timings from another can be told apart.

/// Virtual machines give many generations one name, so the numbers are part of it. The last two are Arm's.
const NUMBERS: [&str; 4] = ["cpu family", "model", "CPU implementer", "CPU part"];

/// None where the system does not say.
pub fn this_cpu() -> Option<String> {
    if cfg!(windows) {
        std::env::var("PROCESSOR_IDENTIFIER").ok()
    } else if cfg!(target_os = "macos") {
        let output = std::process::Command::new("sysctl").args(["-n", "machdep.cpu.brand_string"]).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
    } else {
        first_in(&std::fs::read_to_string("/proc/cpuinfo").ok()?)
    }
}

fn first_in(cpuinfo: &str) -> Option<String> {
    let field = |wanted: &str| {
        let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(name, _)| name.trim() == wanted).map(|(_, value)| value.trim())
    };
    let numbers = NUMBERS.iter().filter_map(|name| Some(format!("{name} {}", field(name)?)));
    let parts: Vec<_> = field("model name").map(String::from).into_iter().chain(numbers).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_has_the_generation_and_not_the_clock() {
        let x86 = "processor\t: 0\ncpu family\t: 25\nmodel\t\t: 1\nmodel name\t: AMD EPYC\ncpu MHz\t\t: 2445.4\n";
        assert_eq!(first_in(x86).unwrap(), "AMD EPYC, cpu family 25, model 1");
        let arm = "BogoMIPS\t: 108.00\nCPU implementer\t: 0x41\nCPU part\t: 0xd08\n";
        assert_eq!(first_in(arm).unwrap(), "CPU implementer 0x41, CPU part 0xd08");
        assert_eq!(first_in(""), None);
    }
}
