//! Under Memcheck: `lives malloc|tracker|mapped|freed|blocks LIVE CYCLES mixed|equal` prints the
//! nanoseconds of an object's whole life, and the bytes of memory for each object that is tracked at
//! once. `mapped` is the tracker on memory that is not from the heap, and `freed` frees each object
//! on its own.

use std::hint::black_box;
use std::time::Instant;

use grindmark::{Name, Tracker, Unreachable};

/// 24 to 88 bytes, in an order that differs each cycle, so that new objects straddle old ones.
fn mixed_size(index: usize, cycle: usize) -> usize {
    24 + 8 * ((index * 5 + cycle * 2) % 9)
}

fn map(len: usize) -> *mut u8 {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_POPULATE;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: a new mapping.
    unsafe { libc::mmap(std::ptr::null_mut(), len, access, flags, -1, 0) }.cast()
}

fn kilobytes(key: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.split(key).nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let (way, live, cycles): (&str, usize, usize) =
        (&arguments[1], arguments[2].parse().unwrap(), arguments[3].parse().unwrap());
    // Comparing text for each object would be slow under Memcheck.
    let kind = ["malloc", "blocks"].iter().position(|it| *it == way);
    let is_mixed = arguments[4] == "mixed";
    let size = |index, cycle| if is_mixed { mixed_size(index, cycle) } else { 56 };
    // A nursery, and a space for the one in ten that survives it.
    let (mut memory, mut handles) = (vec![1u8; live * 70], vec![1usize; live]);
    let nursery = if way == "mapped" { map(live * 70) } else { memory.as_mut_ptr() };
    let survivors = nursery.wrapping_add(live * 60);
    let (tracker, names) =
        (Tracker::new(), ["Pair", "Closure", "Frame", "String"].map(Name::from_static));
    tracker.add_region_with(nursery, live * 60, Unreachable::Garbage);
    tracker.add_region_with(survivors, live * 10, Unreachable::Garbage);

    let (start, before) = (Instant::now(), kilobytes("VmRSS:"));
    for cycle in 0..cycles {
        let mut top = nursery;
        for (index, handle) in handles.iter_mut().enumerate() {
            let size = size(index, cycle);
            *handle = match kind {
                // SAFETY: `malloc` has no precondition.
                Some(0) => black_box(unsafe { libc::malloc(size) }) as usize,
                Some(_) => valgrind_requests::memcheck::create_block(top.cast(), size, c"Object"),
                _ => {
                    tracker.alloc(top, size, names[index % 4]);
                    top as usize
                }
            };
            top = top.wrapping_add(size);
        }
        match way {
            // SAFETY: each is from `malloc`.
            "malloc" => handles.iter().for_each(|&block| unsafe { libc::free(block as _) }),
            "blocks" => {
                handles.iter().for_each(|&block| _ = valgrind_requests::memcheck::discard(block))
            }
            "freed" => handles.iter().for_each(|&at| tracker.free(at as _)),
            _ => {
                let mut to = survivors;
                tracker.reset_region(survivors);
                for (index, &from) in handles.iter().enumerate().step_by(10) {
                    // SAFETY: both places are in `memory`.
                    tracker.relocate(from as _, to, || unsafe {
                        to.copy_from(from as _, size(index, cycle))
                    });
                    to = to.wrapping_add(size(index, cycle));
                }
                tracker.reset_region(nursery);
            }
        }
    }
    let nanoseconds = start.elapsed().as_secs_f64() * 1e9 / (live * cycles) as f64;
    println!(
        "{nanoseconds} {}",
        (kilobytes("VmHWM:") - before) * 1024.0 / (live + live / 10) as f64
    );
}
