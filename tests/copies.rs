//! Two copies of the library in one process: this test's, and a plug-in's.

mod common;

use std::ffi::{CString, c_void};
use std::path::Path;

use common::mapped;
use grindmark::memcheck::{self, LeakReport};
use grindmark::{Name, Tracker, Unreachable};
use testkit::{Log, Run, read, root, succeed};

const HOSTS: Name = Name::from_static("OfTheHost");
const NOT_CHECKED: &str = "overlaps one of another copy of grindmark";

struct Plugin {
    handle: *mut c_void,
    track: extern "C" fn(*const u8),
}

/// Runs `scenario` with the plug-in and a page, and then a leak search, which aborts Valgrind if
/// any two chunks overlap.
#[track_caller]
fn run(scenario: impl FnOnce(Plugin, &Tracker, *const u8)) -> Log {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("fixtures");
    if !memcheck::is_running() {
        let mut build = testkit::cargo();
        succeed(
            build
                .arg("build")
                .current_dir(root().join("tests/fixtures/plugin"))
                .env("CARGO_TARGET_DIR", &target),
        );
    }
    Run::new(&[]).closure(|| {
        let path = CString::new(target.join("debug/libplugin.so").to_str().unwrap()).unwrap();
        // SAFETY: the library is the fixture, whose function has this signature.
        let plugin = unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            assert!(!handle.is_null());
            let track = libc::dlsym(handle, c"track".as_ptr());
            Plugin {
                handle,
                track: std::mem::transmute::<*mut c_void, extern "C" fn(*const u8)>(track),
            }
        };
        let tracker = Tracker::new();
        scenario(plugin, &tracker, mapped(4096));
        memcheck::search_leaks(LeakReport::Summary).unwrap();
    })
}

#[test]
fn each_tracks_its_own_memory_and_hears_of_mapping_calls() {
    let log = run(|plugin, tracker, page| {
        (plugin.track)(page);
        let own = page.wrapping_add(2048);
        tracker.add_region(own, 1024);
        tracker.alloc(own, 8, HOSTS);
        tracker.free(own);
        // SAFETY: the page is the test's own.
        unsafe { libc::mprotect(page as *mut _, 4096, libc::PROT_READ) };
        read(page.wrapping_add(128));
        read(own);
    });
    let [plugins, hosts] = log.expect();
    plugins.has(&[": OfThePlugin (freed; "]);
    hosts.has(&[": OfTheHost (freed; "]);
    assert!(!log.text.contains("grindmark: ") && !log.text.contains("WARNING"), "{}", log.text);
}

#[test]
fn a_region_inside_the_others_object_is_left_untracked() {
    let log = run(|plugin, tracker, page| {
        tracker.add_region_with(page, 4096, Unreachable::Garbage);
        tracker.alloc(page.wrapping_add(64), 1024, HOSTS);
        (plugin.track)(page.wrapping_add(64));
    });
    log.expect::<0>();
    log.assert_has(NOT_CHECKED);
}

#[test]
fn so_is_one_over_what_an_unloaded_copy_has_left_behind() {
    let log = run(|plugin, tracker, page| {
        (plugin.track)(page);
        // SAFETY: the library is not used again.
        assert_eq!(unsafe { libc::dlclose(plugin.handle) }, 0);
        tracker.add_region_with(page, 4096, Unreachable::Garbage);
        tracker.alloc(page, 1024, HOSTS);
    });
    log.expect::<0>();
    log.assert_has(NOT_CHECKED);
}

#[test]
fn the_plugin_hears_of_mapping_calls_though_the_host_has_no_region() {
    let log = run(|plugin, _, page| {
        (plugin.track)(page);
        // SAFETY: the page is the test's own, and the library is not used after it is closed.
        unsafe {
            libc::mprotect(page as *mut _, 4096, libc::PROT_READ);
            read(page.wrapping_add(128));
            libc::dlclose(plugin.handle);
        }
        mapped(4096);
    });
    log.expect::<1>()[0].has(&[": OfThePlugin (freed; "]);
}
