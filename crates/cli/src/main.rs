fn main() -> std::process::ExitCode {
    modelc_cli::main(std::env::args_os())
}
