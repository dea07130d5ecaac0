//! Programs to run under real Valgrind, and logs.

#![allow(dead_code, reason = "each test file uses a part of this")]

use std::path::{Path, PathBuf};
use std::process::Command;

pub use testkit::folder;

pub const PROGRAM: &str = "
#include <stdlib.h>
#include <unistd.h>
char *interior; volatile char sink;
void bug_read(char *it) { for (int i = 0; i < 3; i++) sink = it[8]; }
void bug_write(char *it) { *(int *)(it + 8) = 0; }
void bug_branch(char *it) { if (*it) sink = 1; }
void bug_syscall(char *it) { int ends[2]; pipe(ends); write(ends[1], it, 1); }
void bug_free(char *it) { free(it); free(it); }
void bug_fishy(void) { sink = !malloc(-9); }
void bug_leak(void) { malloc(11); }
void bug_possible(void) { interior = (char *)malloc(64) + 3; }
void inner(char *it) { bug_read(it); bug_write(it); bug_branch(it); bug_leak(); }
void outer(char *it) { inner(it); bug_syscall(it); bug_possible(); }
int main(void) { char *it = malloc(8); outer(it); bug_free(it); bug_fishy(); }
";

/// Written for this test, with a frame of each form. It is not a real tool's output.
pub const SANITIZER: &str = "\
========= COMPUTE-SANITIZER
========= Invalid __global__ write of size 4 bytes
=========     at blur(float*, int)+0x2c0 in C:/My Work/blur.cu:31
=========     by thread (3,0,0) in block (1,0,0)
=========     Address 0x7f0000000400 is out of bounds
=========     Device Frame:./image.h:9:_Z5pixeli (_Z5pixeli : 0x3d0)
=========     Device Frame:step.cu:4:step(float*) [0x40]
=========     Device Frame:edge(int*) (edge(int*) : 0x60)
=========     Saved host backtrace up to driver entry point at kernel launch time
=========     Host Frame:/lib64/libcuda.so.1 (cuLaunchKernel + 0x346) [0x297db6]
=========     Host Frame:./filter [0x101d9]
=========         Host Frame: launch(Image&) [0xb2c4] in filter
=========         Host Frame: main in main.cu:12 [0xb411] in filter
=========     Host Frame:run [0xd9a8]
=========                in /opt/libhost.so
=========
========= ERROR SUMMARY: 1 error
";

pub fn compile(source: &str) -> PathBuf {
    let folder = folder();
    std::fs::write(folder.join("bugs.c"), source).unwrap();
    testkit::succeed(Command::new("cc").current_dir(&folder).args([
        "-g",
        "-w",
        "-fno-builtin",
        "-pthread",
        "bugs.c",
        "-o",
        "bugs",
    ]));
    folder.join("bugs")
}

/// What Valgrind printed.
pub fn valgrind(options: &[&str], program: &Path) -> Vec<u8> {
    let mut command = Command::new(testkit::valgrind());
    command
        .args((!options.iter().any(|it| it.starts_with("--tool"))).then_some("--leak-check=full"));
    command
        .arg("--vgdb=no")
        .args(options)
        .arg(program)
        .output()
        .expect("this test needs Valgrind")
        .stderr
}
