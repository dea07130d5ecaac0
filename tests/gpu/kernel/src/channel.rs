//! The GPU's side of a channel, which is a ring of pointers to lists of commands.
//!
//! A command, or *method*, sets one register of the GPU. The driver waits for work by having the GPU write a number
//! to memory afterwards, which is called *releasing a semaphore*. That is the only thing that this GPU does.

use std::collections::HashMap;
use std::io;

use crate::process::Process;

// The fields of the parameters that a channel is allocated with.
const RING_ADDRESS: u64 = 8;
const RING_LENGTH: u64 = 16;

// The fields of an entry in the ring.
const LIST_ADDRESS_MASK: u64 = 0xff_ffff_fffc;
const LIST_LENGTH_SHIFT: u32 = 42;
const LIST_LENGTH_MASK: u64 = 0x1f_ffff;

// How the values after a header go to methods. With any other form, they all go to the header's method.
const INCREASING: u32 = 1;
const IMMEDIATE: u32 = 4;
const INCREASING_ONCE: u32 = 5;

/// One engine's methods for releasing a semaphore.
struct Release {
    /// The method that starts the release, if `is_release` accepts its value.
    trigger: u32,
    is_release: fn(u32) -> bool,
    address_high: u32,
    address_low: u32,
    payload: u32,
}

/// A kernel's launch is described by 64 words, each of which has a method of its own.
const fn launch_word(number: u32) -> u32 {
    const LOAD_INLINE_QMD_DATA: u32 = 0x320;
    LOAD_INLINE_QMD_DATA + 4 * number
}

const SEM_EXECUTE: Release = Release {
    trigger: 0x6c,
    is_release: |operation| operation & 0b111 == 1,
    address_high: 0x60,
    address_low: 0x5c,
    payload: 0x64,
};
const LAUNCH_DMA: Release = Release {
    trigger: 0x300,
    is_release: |flags| flags & 0b11000 != 0,
    address_high: 0x240,
    address_low: 0x244,
    payload: 0x248,
};
const SET_REPORT_SEMAPHORE: Release = Release {
    trigger: 0x1b0c,
    is_release: |operation| operation & 0b11 == 0,
    address_high: 0x1b00,
    address_low: 0x1b04,
    payload: 0x1b08,
};
const END_OF_LAUNCH: Release = Release {
    trigger: launch_word(63),
    is_release: |_| true,
    address_high: launch_word(24),
    address_low: launch_word(23),
    payload: launch_word(25),
};
/// In a launch, the other bits of that word are flags.
const LAUNCH_ADDRESS_HIGH_MASK: u32 = 0xff;

pub struct Channel {
    process: Process,
    ring: u64,
    length: u64,
    next: u64,
    /// The latest value of each method.
    registers: HashMap<u32, u32>,
}

impl Channel {
    pub fn new(thread: u32, parameters: u64) -> io::Result<Self> {
        let process = Process::of_thread(thread)?;
        let (ring, length) = (
            process.u64(parameters + RING_ADDRESS)?,
            process.u32(parameters + RING_LENGTH)?.into(),
        );
        Ok(Self { process, ring, length, next: 0, registers: HashMap::new() })
    }

    /// Runs the new entries. We clear each one, so that an entry is new if it is not zero. Fails if the process
    /// has ended.
    pub fn run(&mut self) -> io::Result<()> {
        loop {
            let at = self.ring + self.next * size_of::<u64>() as u64;
            let entry = self.process.u64(at)?;
            if entry == 0 {
                return Ok(());
            }
            self.process.write(at, &0u64.to_ne_bytes())?;
            self.next = (self.next + 1) % self.length;
            let length = (entry >> LIST_LENGTH_SHIFT & LIST_LENGTH_MASK) as usize;
            let addresses = (entry & LIST_ADDRESS_MASK..).step_by(size_of::<u32>()).take(length);
            let words: io::Result<Vec<u32>> = addresses.map(|it| self.process.u32(it)).collect();
            self.run_list(&words.unwrap_or_default());
        }
    }

    fn run_list(&mut self, mut words: &[u32]) {
        while let [header, rest @ ..] = words {
            // A header has a form in its top 3 bits, a count in the next 13, and a method's word number in its low 12.
            let (form, count, method) = (header >> 29, header >> 16 & 0x1fff, (header & 0xfff) * 4);
            if form == IMMEDIATE {
                self.set(method, count);
                words = rest;
                continue;
            }
            let values;
            (values, words) = rest.split_at(rest.len().min(count as usize));
            for (position, &value) in (0..).zip(values) {
                let step = match form {
                    INCREASING => position,
                    INCREASING_ONCE => position.min(1),
                    _ => 0,
                };
                self.set(method + 4 * step, value);
            }
        }
    }

    fn set(&mut self, method: u32, mut value: u32) {
        if method == END_OF_LAUNCH.address_high {
            value &= LAUNCH_ADDRESS_HIGH_MASK;
        }
        self.registers.insert(method, value);
        let mut releases =
            [SEM_EXECUTE, LAUNCH_DMA, SET_REPORT_SEMAPHORE, END_OF_LAUNCH].into_iter();
        let Some(release) = releases.find(|it| it.trigger == method && (it.is_release)(value))
        else {
            return;
        };
        let [high, low, payload] = [release.address_high, release.address_low, release.payload]
            .map(|it| self.registers.get(&it).copied().unwrap_or(0));
        // A launch may name no semaphore, and some are in device memory that the process has not mapped.
        let _ = self.process.write_u32s(u64::from(high) << 32 | u64::from(low), &[payload]);
    }
}
