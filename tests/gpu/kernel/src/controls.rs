//! Answers the resource manager's control commands, which describe the GPU: an A100 with one pair of processors.
//!
//! The answers go through a pointer inside the ioctl's argument, which Valgrind does not follow.

use std::io;

use crate::process::Process;

pub const GPU_ID: u32 = 0x100;
const NO_GPU: u32 = u32::MAX;
const MOST_GPUS: usize = 32;

/// The kinds of object that the GPU has.
pub mod class {
    pub const MEMORY_SYSTEM: u32 = 0x3e;
    pub const MEMORY_LOCAL_USER: u32 = 0x40;
    pub const MEMORY_VIRTUAL: u32 = 0x70;
    pub const MEMORY_SYSTEM_OS_DESCRIPTOR: u32 = 0x71;
    pub const SUBDEVICE: u32 = 0x2080;
    pub const NV50_MEMORY_VIRTUAL: u32 = 0x50a0;
    pub const FERMI_CONTEXT_SHARE_A: u32 = 0x9067;
    pub const FERMI_VASPACE_A: u32 = 0x90f1;
    pub const KEPLER_CHANNEL_GROUP_A: u32 = 0xa06c;
    pub const TURING_USERMODE_A: u32 = 0xc461;
    pub const AMPERE_CHANNEL_GPFIFO_A: u32 = 0xc56f;
    pub const AMPERE_A: u32 = 0xc697;
    pub const AMPERE_DMA_COPY_A: u32 = 0xc6b5;
    pub const AMPERE_COMPUTE_A: u32 = 0xc6c0;

    pub const ALL: [u32; 14] = [
        MEMORY_SYSTEM,
        MEMORY_LOCAL_USER,
        MEMORY_VIRTUAL,
        MEMORY_SYSTEM_OS_DESCRIPTOR,
        SUBDEVICE,
        NV50_MEMORY_VIRTUAL,
        FERMI_CONTEXT_SHARE_A,
        FERMI_VASPACE_A,
        KEPLER_CHANNEL_GROUP_A,
        TURING_USERMODE_A,
        AMPERE_CHANNEL_GPFIFO_A,
        AMPERE_A,
        AMPERE_DMA_COPY_A,
        AMPERE_COMPUTE_A,
    ];
}

const SYSTEM_GET_BUILD_VERSION: u32 = 0x101;
const SYSTEM_GET_BUILD_VERSION_V2: u32 = 0x13e;
const GPU_GET_ATTACHED_IDS: u32 = 0x201;
const GPU_GET_PROBED_IDS: u32 = 0x214;
const GPU_GET_ACTIVE_DEVICE_IDS: u32 = 0x288;
const CLIENT_GET_ADDR_SPACE_TYPE: u32 = 0xd01;
const GPU_GET_NUM_SUBDEVICES: u32 = 0x80_0280;
const GPU_GET_CLASSLIST_V2: u32 = 0x80_0292;
const GPU_GET_NAME_STRING: u32 = 0x2080_0110;
const GPU_GET_GID_INFO: u32 = 0x2080_014a;
const GPU_GET_ENGINES_V2: u32 = 0x2080_0170;
const GR_GET_INFO: u32 = 0x2080_1201;
const GR_GET_GLOBAL_SM_ORDER: u32 = 0x2080_121b;
const GR_GET_GPC_MASK: u32 = 0x2080_122a;
const GR_GET_TPC_MASK: u32 = 0x2080_122b;
const FB_GET_INFO_V2: u32 = 0x2080_1303;
const MC_GET_ARCH_INFO: u32 = 0x2080_1701;
const CE_GET_ALL_CAPS: u32 = 0x2080_2a0a;
const GRMGR_GET_GR_FS_INFO: u32 = 0x2080_3801;

/// Answers `command`, whose parameters are the `size` bytes at `at`.
pub fn answer(
    process: &Process,
    command: u32,
    at: u64,
    size: u32,
    class_of: &dyn Fn(u32) -> Option<u32>,
) -> io::Result<()> {
    /// The commands for the graphics engine start with 16 bytes that say which part of it they are about.
    const AFTER_ROUTE: u64 = 16;
    match command {
        SYSTEM_GET_BUILD_VERSION => build_version(process, at),
        SYSTEM_GET_BUILD_VERSION_V2 => process.write(at, &process.driver_version()?),
        GPU_GET_ATTACHED_IDS | GPU_GET_PROBED_IDS => {
            // The probed GPUs are followed by the excluded ones.
            let lists = if command == GPU_GET_PROBED_IDS { 2 } else { 1 };
            process.write_u32s(at, &vec![NO_GPU; lists * MOST_GPUS])?;
            process.write_u32s(at, &[GPU_ID])
        }
        GPU_GET_ACTIVE_DEVICE_IDS => {
            const NO_INSTANCE: u32 = u32::MAX;
            process.write_u32s(at, &[1, GPU_ID, NO_INSTANCE, NO_INSTANCE])
        }
        CLIENT_GET_ADDR_SPACE_TYPE => {
            const TYPE: u64 = 8;
            const VIDEO_MEMORY: u32 = 2;
            const REGISTERS: u32 = 3;
            let is_registers = class_of(process.u32(at)?) == Some(class::TURING_USERMODE_A);
            process.write_u32s(at + TYPE, &[if is_registers { REGISTERS } else { VIDEO_MEMORY }])
        }
        GPU_GET_NUM_SUBDEVICES => process.write_u32s(at, &[1]),
        GPU_GET_CLASSLIST_V2 => write_list(process, at, &class::ALL),
        GPU_GET_NAME_STRING => {
            const NAME: u64 = 4;
            process.write(at + NAME, b"No GPU\0")
        }
        GPU_GET_GID_INFO => {
            const LENGTH: u64 = 8;
            const UUID: [u32; 4] = [1, 2, 3, 4];
            process.write_u32s(at + LENGTH, &[&[size_of_val(&UUID) as u32], &UUID[..]].concat())
        }
        GPU_GET_ENGINES_V2 => {
            const GRAPHICS: u32 = 1;
            const FIRST_COPY: u32 = 9;
            write_list(process, at, &[GRAPHICS, FIRST_COPY, FIRST_COPY + 1, FIRST_COPY + 2])
        }
        GR_GET_INFO => {
            const LIST: u64 = 8;
            fill_in(process, process.u64(at + LIST)?, process.u32(at)?, graphics_info)
        }
        FB_GET_INFO_V2 => {
            const LIST: u64 = 4;
            fill_in(process, at + LIST, process.u32(at)?, memory_info)
        }
        GR_GET_GPC_MASK => process.write_u32s(at + AFTER_ROUTE, &[1]),
        GR_GET_TPC_MASK => {
            const AFTER_GPC_ID: u64 = 4;
            process.write_u32s(at + AFTER_ROUTE + AFTER_GPC_ID, &[1])
        }
        GR_GET_GLOBAL_SM_ORDER => processor_order(process, at, size),
        GRMGR_GET_GR_FS_INFO => floor_plan(process, at),
        MC_GET_ARCH_INFO => {
            const GA100: u32 = 0x170;
            const REVISION_A1: u32 = 0xa1;
            process.write_u32s(at, &[GA100, 0, REVISION_A1])
        }
        CE_GET_ALL_CAPS => copy_engines(process, at),
        _ => {
            crate::trace(format_args!("control {command:#x}, {size} bytes"));
            Ok(())
        }
    }
}

/// Writes a count, and then the items.
fn write_list(process: &Process, at: u64, items: &[u32]) -> io::Result<()> {
    process.write_u32s(at, &[&[items.len() as u32], items].concat())
}

/// Fills in `count` pairs of a question and its answer.
fn fill_in(process: &Process, list: u64, count: u32, answer: fn(u32) -> u32) -> io::Result<()> {
    let mut pairs = (list..).step_by(size_of::<[u32; 2]>()).take(count as usize);
    pairs
        .try_for_each(|at| process.u32(at).and_then(|it| process.write_u32s(at, &[it, answer(it)])))
}

/// The caller first asks for the size of the three texts, and then passes a buffer for each.
fn build_version(process: &Process, at: u64) -> io::Result<()> {
    const BUFFERS: [u64; 3] = [8, 16, 24];
    let version = process.driver_version()?;
    process.write_u32s(at, &[version.len() as u32])?;
    BUFFERS.iter().try_for_each(|offset| match process.u64(at + offset)? {
        0 => Ok(()),
        buffer => process.write(buffer, &version),
    })
}

fn graphics_info(index: u32) -> u32 {
    const SM_REG_BANK_COUNT: u32 = 0xa;
    const SM_REG_BANK_REG_COUNT: u32 = 0xb;
    const SM_VERSION: u32 = 0xc;
    const MAX_WARPS_PER_SM: u32 = 0xd;
    const MAX_THREADS_PER_WARP: u32 = 0xe;
    const FB_MEMORY_REQUEST_GRANULARITY: u32 = 0x11;
    const HOST_MEMORY_REQUEST_GRANULARITY: u32 = 0x12;
    const MAX_SP_PER_SM: u32 = 0x13;
    const LITTER_NUM_SM_PER_TPC: u32 = 0x20;
    const MAX_SUBCONTEXT_COUNT: u32 = 0x2c;
    const MAX_LEGACY_SUBCONTEXT_COUNT: u32 = 0x2d;
    const MAX_PER_ENGINE_SUBCONTEXT_COUNT: u32 = 0x2e;
    const VERSION_8_02: u32 = 0x802;
    match index {
        SM_VERSION => VERSION_8_02,
        SM_REG_BANK_REG_COUNT => 16384,
        MAX_WARPS_PER_SM
        | MAX_SP_PER_SM
        | MAX_SUBCONTEXT_COUNT
        | MAX_PER_ENGINE_SUBCONTEXT_COUNT => 64,
        MAX_THREADS_PER_WARP | FB_MEMORY_REQUEST_GRANULARITY | HOST_MEMORY_REQUEST_GRANULARITY => {
            32
        }
        SM_REG_BANK_COUNT => 4,
        LITTER_NUM_SM_PER_TPC | MAX_LEGACY_SUBCONTEXT_COUNT => 2,
        _ => 1,
    }
}

fn memory_info(index: u32) -> u32 {
    const BAR1_SIZE: u32 = 5;
    const RAM_SIZE: u32 = 7;
    const TOTAL_RAM_SIZE: u32 = 8;
    const HEAP_SIZE: u32 = 9;
    const BUS_WIDTH: u32 = 0xb;
    const HEAP_FREE: u32 = 0x16;
    const FBP_COUNT: u32 = 0x19;
    const L2CACHE_SIZE: u32 = 0x1b;
    const LTC_COUNT: u32 = 0x22;
    const LTS_COUNT: u32 = 0x23;
    const KILOBYTES_IN_1_GB: u32 = 1 << 20;
    match index {
        RAM_SIZE | TOTAL_RAM_SIZE | HEAP_SIZE | HEAP_FREE => 16 * KILOBYTES_IN_1_GB,
        BAR1_SIZE => KILOBYTES_IN_1_GB,
        L2CACHE_SIZE => 4 << 20,
        BUS_WIDTH => 5120,
        FBP_COUNT | LTC_COUNT | LTS_COUNT => 1,
        _ => 0,
    }
}

/// The parameters are a table of processors (SMs), and then the counts of processors and of their pairs. The size of a
/// row depends on the driver's version.
fn processor_order(process: &Process, at: u64, size: u32) -> io::Result<()> {
    const ROWS: u64 = 512;
    const POSITION_IN_PAIR: u64 = 4;
    let row = u64::from(size) / ROWS;
    process.write(at + row + POSITION_IN_PAIR, &1u16.to_ne_bytes())?;
    process.write(at + ROWS * row, &[2u16, 1].map(u16::to_ne_bytes).concat())
}

/// Answers a list of queries about which units the chip has. There is one of each, and its number is 0.
fn floor_plan(process: &Process, at: u64) -> io::Result<()> {
    const QUERIES: u64 = 8;
    const QUERY_SIZE: usize = 20;
    const GPC_COUNT: u16 = 1;
    const CHIPLET_GPC_MAP: u16 = 2;
    // A query's data may start with the unit that it asks about.
    const FIRST_WORD: u64 = 8;
    const SECOND_WORD: u64 = 12;
    let mut queries = (at + QUERIES..).step_by(QUERY_SIZE).take(process.u16(at)?.into());
    queries.try_for_each(|query| match process.u16(query)? {
        GPC_COUNT => process.write_u32s(query + FIRST_WORD, &[1]),
        CHIPLET_GPC_MAP => process.write_u32s(query + SECOND_WORD, &[0]),
        _ => process.write_u32s(query + SECOND_WORD, &[1]),
    })
}

/// The parameters are two bytes of flags for each possible engine, and then a mask of the engines that exist.
fn copy_engines(process: &Process, at: u64) -> io::Result<()> {
    const PRESENT: u64 = 128;
    const IS_PART_OF_GRAPHICS: u8 = 1;
    const READS_AND_WRITES_HOST: u8 = 4 | 8;
    let shared = [READS_AND_WRITES_HOST | IS_PART_OF_GRAPHICS, 0];
    process.write(at, &[shared, shared, [READS_AND_WRITES_HOST, 0]].concat())?;
    process.write_u32s(at + PRESENT, &[0b111])
}
