//! Names: any text, many of them, and what happens when stubs can't be had.

use std::fs;

use grindmark::{Name, Tracker};
use testkit::{Run, heap, memcheck, read, scratch};

/// Frees one object of each name, then reads those at `probes`, each from a stack of its own.
fn free_and_read(names: &[String], probes: &[usize]) {
    #[inline(never)]
    fn read_at_depth(depth: usize, at: *const u8) {
        // Memcheck tells errors apart by their top four frames, so each gets a code address.
        macro_rules! sites {
            ($($site:literal)*) => { match depth { $($site => { read(at); std::hint::black_box($site); })* _ => unreachable!() } };
        }
        sites!(0 1 2 3 4 5 6 7 8 9 10 11);
    }
    let (tracker, start) = (Tracker::new(), heap(names.len() * 8));
    tracker.add_region(start, names.len() * 8);
    for (index, name) in names.iter().enumerate() {
        tracker.alloc(start.wrapping_add(index * 8), 8, Name::new(name));
    }
    tracker.reset();
    for (depth, index) in probes.iter().enumerate() {
        read_at_depth(depth, start.wrapping_add(index * 8));
    }
}

/// Each name, and how a report shows it.
fn awkward_names() -> Vec<(String, String)> {
    let same = |name: &str| (name.to_owned(), name.to_owned());
    let shown = |name: &str, shown: &str| (name.to_owned(), shown.to_owned());
    vec![
        same("Vec<&'a str>"),
        same("Größe 閉包 🦀"),
        same("%s%n ]]> \"quoted\" (a; b)"),
        same(&"long".repeat(2560)),
        same(""),
        same("main"),
        shown("a\0b\x1b[0m\n==1== \\", r"a\u{0}b\u{1b}[0m\u{a}==1== \\"),
        shown("_ZN3foo3barE", r"\u{5f}ZN3foo3barE"),
        shown("_vgr00000ZU_libcZdsoZa_malloc", r"\u{5f}vgr00000ZU_libcZdsoZa_malloc"),
        shown("\u{ffff}\u{85}", r"\u{ffff}\u{85}"),
        shown(&"é".repeat(9000), &("é".repeat(8192) + "…")),
    ]
}

fn use_awkward_names() {
    let names: Vec<_> = awkward_names().into_iter().map(|(name, _)| name).collect();
    free_and_read(&names, &(0..names.len()).collect::<Vec<_>>());
}

#[test]
fn any_text_is_a_name_in_a_text_report() {
    let records = memcheck(use_awkward_names).expect::<11>();
    for (record, (_, shown)) in records.iter().zip(awkward_names()) {
        record
            .has(&[&format!(": {shown} (reset; born at tests/tracker/names.rs:"), "free_and_read"]);
    }
}

/// The text of every `tag` element in the XML report of [`use_awkward_names`].
fn texts_in_xml(tag: &str, cap: &str) -> Vec<String> {
    let file = scratch(&format!("xml-{tag}-{}", std::process::id())).join("report.xml");
    let options = ["--xml=yes", &format!("--xml-file={}", file.display())];
    Run::new(&options).env("GRINDMARK_MAX_NAMES", cap).closure(use_awkward_names);
    let xml = fs::read_to_string(file).unwrap();
    let document = roxmltree::Document::parse(&xml).unwrap();
    let elements = document.descendants().filter(|node| node.has_tag_name(tag));
    elements.filter_map(|node| Some(node.text()?.to_owned())).collect()
}

#[test]
fn any_text_is_a_name_in_an_xml_report() {
    let functions = texts_in_xml("fn", "100");
    for (_, shown) in awkward_names() {
        assert!(functions.iter().any(|it| it.starts_with(&format!("{shown} (reset; "))), "{shown}");
    }
}

#[test]
fn any_text_is_a_name_in_xml_without_stubs() {
    let descriptions = texts_in_xml("auxwhat", "0");
    for (_, shown) in awkward_names() {
        assert!(
            descriptions.iter().any(|it| it.contains(&format!("a {shown} (reset; "))),
            "{shown}"
        );
    }
}

fn classes(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("Class{number}")).collect()
}

#[test]
fn thousands_of_names() {
    // On x86-64 a unit holds 19 names. These end up in images of 512 units, of 8 and of 1. A debug
    // build is slow to make names, so it stops at an image of 64.
    const PROBES: [usize; 9] = match cfg!(debug_assertions) {
        true => [0, 18, 19, 152, 600, 1215, 1216, 1368, 1400],
        false => [0, 18, 19, 152, 5000, 9727, 9728, 9880, 10_000],
    };
    let log = memcheck(|| free_and_read(&classes(PROBES[8] + 1), &PROBES));
    for (record, number) in log.expect::<9>().iter().zip(PROBES) {
        record.has(&[&format!(": Class{number} (reset; ")]);
    }
    assert!(!log.text.contains("grindmark: ") && !log.text.contains("WARNING"), "{}", log.text);
}

#[test]
fn past_the_cap_it_degrades_and_says_so_once() {
    let run = Run::new(&[]).env("GRINDMARK_MAX_NAMES", "10");
    let log = run.closure(|| free_and_read(&classes(2200), &[9, 10, 2199]));
    assert_eq!(log.text.matches("grindmark: the cap on names is reached").count(), 1);
    let [stub, forgotten, recent] = log.expect();
    stub.has(&[": Class9 (reset; "]);
    forgotten.has(&["0 bytes inside a block of size 8 ", "free_and_read"]).lacks("Class");
    recent.has(&["0 bytes inside a Class2199 (reset; born at", "of size 8 ", "free_and_read"]);
}

#[test]
fn images_are_private_and_none_is_left_behind() {
    let folder = scratch(&format!("images {}", std::process::id()));
    let run = Run::new(&["--trace-syscalls=yes"]).env("TMPDIR", &folder);
    let log = run.closure(|| free_and_read(&classes(3), &[2]));
    log.assert_has(&format!("(in {}/grindmark-names-", folder.display()));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);

    // O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, and mode 0600.
    let opens = log.text.lines().filter(|it| it.contains("sys_open") && it.contains("-names-"));
    assert_eq!(opens.inspect(|it| assert!(it.contains(", 524482, 384 )"), "{it}")).count(), 3);
}

#[test]
fn a_file_that_has_an_images_name_is_left_alone() {
    let folder = scratch(&format!("taken {}", std::process::id()));
    let log = Run::new(&[]).env("TMPDIR", &folder).closure(|| {
        free_and_read(&classes(1), &[]);
        // A unit's file has each of two names in turn.
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        let image = maps.lines().find(|it| it.contains("/grindmark-names-")).unwrap();
        let path = image[image.find('/').unwrap()..].trim_end_matches(" (deleted)");
        fs::write(path, "someone else's").unwrap();
        free_and_read(&classes(4), &[2, 3]);
    });
    let [third, fourth] = log.expect();
    third.has(&[": Class2 (reset; "]);
    fourth.has(&[": Class3 (reset; "]);
    let left = fs::read_dir(&folder).unwrap().map(|it| fs::read(it.unwrap().path()).unwrap());
    assert_eq!(Vec::from_iter(left), [b"someone else's"]);
}

#[test]
fn an_unusable_temporary_folder_is_passed_over() {
    let log = memcheck(|| {
        // SAFETY: no other thread is reading the environment.
        unsafe { std::env::set_var("TMPDIR", "/no/such/folder") };
        free_and_read(&classes(1), &[0]);
    });
    log.expect::<1>()[0].has(&[": Class0 (reset; "]);
}

#[test]
fn with_no_way_to_write_a_file_it_falls_back() {
    let log = memcheck(|| {
        // SAFETY: the limit is a valid value.
        unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
        free_and_read(&classes(2), &[1]);
    });
    assert_eq!(log.text.matches("grindmark: no temporary folder can hold").count(), 1);
    log.expect::<1>()[0].has(&["inside a Class1 (reset; born at"]);
}

#[test]
fn a_type_is_a_name() {
    let log = memcheck(|| {
        let (tracker, start) = (Tracker::new(), heap(64));
        tracker.add_region(start, 64);
        tracker.alloc(start, 8, Name::of::<Option<u8>>());
        read(start.wrapping_add(7));
        tracker.free(start);
        read(start);
    });
    log.expect::<1>()[0].has(&[": core::option::Option<u8> (freed; "]);
}
