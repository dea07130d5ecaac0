//! Compiles the C shim where Valgrind can run. Everywhere else the crate builds as no-ops.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // `cargo grind` compiles a hook of its own against our header, and a shared library from our source.
    let root = std::env::var("CARGO_MANIFEST_DIR").unwrap_or_default();
    println!("cargo::metadata=include={root}/include");
    println!("cargo::metadata=root={root}");
    #[cfg(feature = "valgrind")]
    shim::build();
}

#[cfg(feature = "valgrind")]
mod shim {
    use std::env;
    use std::error::Error;
    use std::ffi::OsStr;
    use std::path::PathBuf;
    use std::process::{self, Command};

    /// The architectures that `include/grindmark_trap.h` has a trap sequence for.
    const ARCHITECTURES: [&str; 7] =
        ["x86_64", "x86", "aarch64", "arm", "powerpc64", "s390x", "riscv64"];

    pub fn build() {
        for path in ["src/sys", "include"] {
            println!("cargo::rerun-if-changed={path}");
        }
        let native = env::var("HOST") == env::var("TARGET");
        let is_docs = watched("DOCS_RS").is_some();
        let is_miri = env::var_os("CARGO_CFG_MIRI").is_some();
        let can_trap = native || ARCHITECTURES.contains(&target("ARCH").as_str());
        if target("OS") != "linux" || !can_trap || is_docs || is_miri {
            return;
        }

        let mut build = cc::Build::new();
        build.include("include").flag("-fasynchronous-unwind-tables");
        build.force_frame_pointer(target("ARCH") != "x86_64");

        if let Some(folder) = watched("VALGRIND_INCLUDE") {
            let found = header_folder(PathBuf::from(&folder));
            match found {
                Some(found) => build.include(found),
                None => {
                    println!(
                        "cargo::warning=VALGRIND_INCLUDE is {folder:?}, which holds no \
                         valgrind.h: using grindmark's own header"
                    );
                    build.define("GRINDMARK_OWN_HEADER", None)
                }
            };
        } else if native {
            build.includes(ask_pkg_config());
        }

        if let Err(error) = compile(&build) {
            eprintln!(
                "error: grindmark could not compile its C shim: {error}\n\
                 Install a C compiler for the target, or turn off the `valgrind` feature."
            );
            process::exit(1);
        }
        println!("cargo::rustc-cfg=grindmark_shim");
    }

    /// How the flags start that make a compiler add calls, or use of thread-local storage. Some of the
    /// shim runs on Valgrind's own thread, or before the loader has finished, where those would crash.
    const INSTRUMENTING: [&str; 8] = [
        "-fstack-protector",
        "-fsanitize",
        "-finstrument",
        "-fprofile",
        "--coverage",
        "-pg",
        "-fsplit-stack",
        "-flto",
    ];

    /// `cc` puts the user's `CFLAGS` last, so this runs the compiler itself.
    fn compile(build: &cc::Build) -> Result<(), Box<dyn Error>> {
        let (given, mut archive) = (build.try_get_compiler()?.to_command(), build.clone());
        let is_harmless = |flag: &&OsStr| {
            !INSTRUMENTING.iter().any(|it| flag.as_encoded_bytes().starts_with(it.as_bytes()))
        };
        for name in ["shim", "mappings", "search", "asan"] {
            let object =
                PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join(format!("{name}.o"));
            let mut compiler = Command::new(given.get_program());
            compiler.args(given.get_args().filter(is_harmless));
            // Each request passes through the shim at Memcheck's speed, so it is optimised in every
            // profile. The shim must call the memory functions by their own names.
            compiler.args(["-O2", "-fno-stack-protector", "-fno-builtin", "-U_FORTIFY_SOURCE"]);
            let status = compiler
                .arg("-c")
                .arg(format!("src/sys/{name}.c"))
                .arg("-o")
                .arg(&object)
                .status()?;
            if !status.success() {
                return Err(format!("{compiler:?} failed").into());
            }
            archive.object(object);
        }
        Ok(archive.try_compile("grindmark_shim")?)
    }

    fn target(key: &str) -> String {
        env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default()
    }

    fn watched(variable: &str) -> Option<std::ffi::OsString> {
        println!("cargo::rerun-if-env-changed={variable}");
        env::var_os(variable).filter(|value| !value.is_empty())
    }

    /// Accepts the folder that holds `valgrind.h`, or the one above it.
    fn header_folder(folder: PathBuf) -> Option<PathBuf> {
        [folder.join("valgrind"), folder].into_iter().find(|it| it.join("valgrind.h").is_file())
    }

    fn ask_pkg_config() -> Option<PathBuf> {
        let program = watched("PKG_CONFIG").unwrap_or_else(|| "pkg-config".into());
        let answer = Command::new(program).args(["--variable=includedir", "valgrind"]).output();
        let answer = String::from_utf8(answer.ok()?.stdout).ok()?;
        header_folder(Some(answer.trim()).filter(|it| !it.is_empty())?.into())
    }
}
