fn main() -> std::process::ExitCode {
    tickoff::main()
}
