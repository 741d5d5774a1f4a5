fn main() -> std::process::ExitCode {
    dlock_client::cli::main()
}
