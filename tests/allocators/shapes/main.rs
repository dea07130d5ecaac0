//! Every shape of allocator by every bug. The table is the one in docs/recipes.md.

mod allocators;

use std::hint::black_box;

use allocators::{SIZE, Shape};
use grindmark::memcheck::{self, LeakReport};
use testkit::{Run, asan, branch_on, fill, read};

const BUGS: [&str; 7] = [
    "overrun",
    "underrun",
    "use after death",
    "use after move",
    "uninitialised",
    "double free",
    "leak",
];

/// Each row's shape, and its cell for each bug: what a report says, or a dash.
fn table() -> Vec<(&'static str, Vec<&'static str>)> {
    let page = include_str!("../../../docs/recipes.md");
    let mut rows = page
        .lines()
        .skip_while(|line| !line.starts_with("| Shape"))
        .take_while(|line| line.starts_with('|'));
    let cells =
        |row: &'static str| row.trim_matches('|').split('|').map(str::trim).collect::<Vec<_>>();
    assert_eq!(cells(rows.next().unwrap())[1..], BUGS);
    rows.skip(1).map(cells).map(|cells| (cells[0], cells[1..].to_vec())).collect()
}

/// Commits `bug` if `is_planted`, and else does the nearest thing that is right.
#[inline(never)]
fn scenario(shape: &mut dyn Shape, bug: &str, is_planted: bool) {
    // Neighbours on both sides, which a report must not name. They stay reachable.
    static KEPT: std::sync::Mutex<Vec<usize>> = std::sync::Mutex::new(Vec::new());
    let neighbour = |shape: &mut dyn Shape| KEPT.lock().unwrap().push(shape.alloc() as usize);
    (0..2).for_each(|_| neighbour(shape));
    let mut object = shape.alloc();
    fill(object, SIZE - 1);
    let planted = usize::from(is_planted);
    match bug {
        "overrun" => {
            neighbour(shape);
            KEPT.lock().unwrap().push(object as usize);
            return fill(object.wrapping_add(SIZE - 1 + planted), 1);
        }
        "underrun" => read(object.wrapping_sub(planted)),
        "use after death" if is_planted => {
            shape.kill(object);
            return read(object.wrapping_add(9));
        }
        "use after move" => {
            let stale = object;
            object = shape.relocate(object);
            branch_on(if is_planted { stale } else { object }.wrapping_add(10));
        }
        "uninitialised" => branch_on(object.wrapping_add(SIZE - 2 + planted)),
        "double free" if is_planted => shape.kill(object),
        "leak" if is_planted => return,
        _ => read(object),
    }
    shape.kill(object);
}

/// Runs the row that the environment names.
fn run_row() {
    let (name, is_planted) =
        (std::env::var("SHAPE").unwrap(), std::env::var("PLANTED").unwrap() == "true");
    let (_, cells) = table().into_iter().find(|row| row.0 == name).unwrap();
    let mut shapes: Vec<_> = BUGS.iter().map(|_| allocators::make(&name)).collect();
    for ((bug, cell), shape) in BUGS.iter().zip(cells).zip(&mut shapes) {
        // A dash under "leak" says that losing an object is no error, so that is tried too.
        if cell != "–" || *bug == "leak" {
            scenario(&mut **shape, bug, is_planted);
        }
    }
    black_box(format!("{:?}", [0usize; 64]));
    assert_eq!(memcheck::search_leaks(LeakReport::All).is_ok(), cfg!(not(under_asan)));
}

fn run(shape: &str, is_planted: bool) -> testkit::Log {
    let run = Run::new(&["--track-origins=yes", "--num-callers=20", "--leak-check=no"]);
    run.env("SHAPE", shape).env("PLANTED", is_planted.to_string()).closure(run_row)
}

#[test]
fn every_twin_without_the_bug_is_silent() {
    table().iter().for_each(|(shape, _)| run(shape, false).assert_clean());
}

#[test]
fn every_cell_is_caught_and_named() {
    for (shape, cells) in table() {
        let log = run(shape, true);
        let cells: Vec<_> = BUGS.into_iter().zip(cells).filter(|(_, cell)| *cell != "–").collect();
        assert_eq!(log.records().len(), cells.len(), "{shape}:\n{}", log.text);
        for (record, (bug, cell)) in log.records().iter().zip(cells) {
            let what = match bug {
                "overrun" => ["Invalid write", "0 bytes after a block of size 40 "],
                "underrun" => ["Invalid read", "1 bytes before a block of size 40 "],
                "use after death" => ["Invalid read", "9 bytes inside a block of size 40 "],
                "use after move" => ["Invalid read", "10 bytes inside a block of size 40 "],
                "uninitialised" => ["uninitialised value", "created by a heap allocation"],
                "double free" => ["Invalid free()", "0 bytes inside a block of size 40 "],
                _ => ["40 bytes in 1 blocks", "definitely lost"],
            };
            let name = if shape == "bumpalo" { "[u8]" } else { "Thing" };
            let story = match cell {
                "named" => format!(": {name} (born at tests/allocators/shapes/"),
                "as malloc" => "::alloc".into(),
                fate => format!(": {name} ({fate}; born at tests/allocators/shapes/"),
            };
            record.has(&[what[0], what[1], &story, "scenario"]);
        }
    }
    assert_eq!(table().len(), 10);
}

/// docs/asan.md gives the two differences: no uninitialised value is seen, and no object lost inside a region.
#[test]
fn address_sanitizer_catches_and_names_the_same_cells() {
    let mut command = asan::this_test(run_row);
    for (shape, cells) in table() {
        asan::Log::of(command.env("SHAPE", shape).env("PLANTED", "false")).expect::<0>();
        let log = asan::Log::of(command.env("PLANTED", "true"));
        let is_seen = |&(bug, cell): &(&str, &str)| {
            cell != "–" && bug != "uninitialised" && (bug != "leak" || cell == "as malloc")
        };
        let cells = Vec::from_iter(BUGS.into_iter().zip(cells).filter(is_seen));
        assert_eq!(log.reports().len(), cells.len(), "{shape}:\n{}", log.text);
        for (report, (bug, cell)) in log.reports().iter().zip(cells) {
            let (place, of_malloc) = match bug {
                "overrun" => ("0 bytes after", "heap-buffer-overflow"),
                "underrun" => ("1 byte before", "heap-buffer-overflow"),
                "use after death" => ("9 bytes inside", "heap-use-after-free"),
                "use after move" => ("10 bytes inside", "heap-use-after-free"),
                "double free" => ("0 bytes inside", "double-free"),
                _ => ("", "Direct leak of 40 byte(s) in 1 object"),
            };
            let name = if shape == "bumpalo" { "[u8]" } else { "Thing" };
            let story = match cell {
                "as malloc" => of_malloc.into(),
                "named" => format!("{place} {name} (40 bytes); born at tests/allocators/"),
                fate => format!("{place} {name} (40 bytes), which was {fate}; born at tests/"),
            };
            report.has(&[&story, "scenario"]);
        }
    }
}
