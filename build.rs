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
        // Each request passes through the shim at Memcheck's speed, so it is optimised in every
        // profile. Some of it runs on Valgrind's own thread, which has no stack canary to read.
        build.files(["src/sys/shim.c", "src/sys/mappings.c"]).include("include").opt_level(2);
        build.flag("-fno-stack-protector").flag("-fasynchronous-unwind-tables");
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

        if let Err(error) = build.try_compile("grindmark_shim") {
            eprintln!(
                "error: grindmark could not compile its C shim: {error}\n\
                 Install a C compiler for the target, or turn off the `valgrind` feature."
            );
            process::exit(1);
        }
        println!("cargo::rustc-cfg=grindmark_shim");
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
