//! Compiles a file of HIP C++ and lists its kernels. With `HIP_ARCH` set, it needs no GPU.
//!
//! ```text
//! HIP_ARCH=sm_90 cargo redroc --device nvidia run -p redroc-nvidia --example compile -- FILE [-OPTION | EXPRESSION]…
//! ```
//!
//! The file may include those beside it. A word that starts with `-` is a compiler option. Any other is a *name
//! expression*, such as `sum<float>`, which has the compiler instantiate that kernel template.

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use redroc::rtc::Compiler;

fn compile() -> Result<(), Box<dyn Error>> {
    let mut words = std::env::args().skip(1);
    let file = words.next().ok_or("give a source file, and then any options and name expressions")?;
    let source = std::fs::read(&file).map_err(|error| format!("cannot read {file}: {error}"))?;
    let folder = std::path::absolute(Path::new(&file).with_file_name("."))?;

    let mut compiler = Compiler::new().cache(false).name(file).option(format!("-I{}", folder.display()));
    for word in words {
        compiler = if word.starts_with('-') { compiler.option(word) } else { compiler.name_expression(word) };
    }
    let code = compiler.compile(source)?;

    for line in code.log().lines() {
        eprintln!("{line}");
    }
    for name in code.kernel_names() {
        println!("{name}");
    }
    Ok(())
}

fn main() -> ExitCode {
    // Returning the error from `main` would print its `Debug` form, and not the compiler's log.
    match compile() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
