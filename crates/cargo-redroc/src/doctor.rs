pub fn run(_: bool, _: bool) -> anyhow::Result<std::process::ExitCode> {
    todo!()
}
