//! Runs grindmark beside its peers, and prints ratios from that one run. `scripts/bench` starts it.

mod allocators;
mod asan;
mod library;
mod measure;
mod suites;

const PARTS: [(&str, fn()); 15] = [
    ("native", library::native),
    ("lives", library::lives),
    ("names", library::names),
    ("split", suites::split),
    ("verify", library::verify),
    ("search", library::search),
    ("suites", suites::usual),
    ("allocators", allocators::all),
    ("asan", asan::all),
    ("build", library::cold_builds),
    ("readers", suites::readers),
    ("large-suites", suites::large),
    ("scaling", suites::scaling),
    ("scheduling", suites::scheduling),
    ("large-heap", library::large),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    if let Some(unknown) = wanted.iter().find(|it| PARTS.iter().all(|(name, _)| name != it)) {
        eprintln!("there is no part {unknown}. There are: {}", PARTS.map(|it| it.0).join(", "));
        std::process::exit(2);
    }
    println!("| Work | Ratio | Measured |\n|---|---|---|");
    PARTS
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name))
        .for_each(|(_, run)| run());
}
