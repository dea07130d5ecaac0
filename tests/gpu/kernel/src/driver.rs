//! Answers the ioctls on the driver's devices. Every request succeeds.

use std::collections::HashMap;
use std::io;

use crate::channel::Channel;
use crate::controls::{self, GPU_ID, class};
use crate::files::Device;
use crate::process::Process;

// The resource manager's ioctls, by their lowest byte, and the offsets of the fields that we use in each.
const RM_FREE: u8 = 0x29;
mod free {
    pub const OBJECT: u64 = 8;
    pub const STATUS: u64 = 12;
}
const RM_CONTROL: u8 = 0x2a;
mod control {
    pub const COMMAND: u64 = 8;
    pub const PARAMETERS: u64 = 16;
    pub const SIZE: u64 = 24;
    pub const STATUS: u64 = 28;
}
const RM_ALLOC: u8 = 0x2b;
mod alloc {
    pub const OBJECT: u64 = 8;
    pub const CLASS: u64 = 12;
    pub const PARAMETERS: u64 = 16;
    /// The request has a short and a long form.
    pub const SHORT_SIZE: usize = 32;
    pub const SHORT_STATUS: u64 = 28;
    pub const LONG_STATUS: u64 = 40;
}
const RM_MAP_MEMORY: u8 = 0x4e;
mod map {
    pub const ADDRESS: u64 = 32;
    pub const STATUS: u64 = 40;
}
const CARD_INFO: u8 = 200;
mod card {
    pub const IS_VALID: u64 = 0;
    pub const PCI_BUS: u64 = 8;
    pub const PCI_VENDOR_AND_DEVICE: u64 = 12;
    pub const GPU_ID: u64 = 16;
}
const CHECK_VERSION_STR: u8 = 210;
mod version {
    pub const REPLY: u64 = 4;
    pub const TEXT: u64 = 8;
    pub const RECOGNIZED: u32 = 1;
}

// The ioctls of unified memory that the driver needs an answer to.
const UVM_CREATE_RANGE_GROUP: u32 = 23;
const UVM_REGISTER_GPU: u32 = 37;
const UVM_PAGEABLE_MEM_ACCESS: u32 = 39;
const UVM_MM_INITIALIZE: u32 = 75;
const UVM_INITIALIZE: u32 = 0x3000_0001;
/// Each with the offset of its status.
const UVM_STATUSES: [(u32, u64); 5] = [
    (UVM_CREATE_RANGE_GROUP, 8),
    (UVM_REGISTER_GPU, 36),
    (UVM_PAGEABLE_MEM_ACCESS, 4),
    (UVM_MM_INITIALIZE, 4),
    (UVM_INITIALIZE, 8),
];

const OK: [u32; 1] = [0];
/// The handle of a client, which is the one object whose handle the kernel picks.
const CLIENT: u32 = 0xc1d0_0001;
/// NVIDIA's PCI id in the low half, and an A100's in the high half.
const A100: u32 = 0x20b0_10de;
/// Where each mapping of device memory is said to be. The driver passes this to `mmap` as an offset.
const MAPPING: u64 = 1 << 32;

/// An object is known by its process's id and its handle.
type Object = (u32, u32);

#[derive(Default)]
pub struct Driver {
    classes: HashMap<Object, u32>,
    channels: HashMap<Object, Channel>,
}

impl Driver {
    /// Does the work that has been queued, and forgets the channels of processes that have ended.
    pub fn run_gpu(&mut self) {
        self.channels.retain(|_, channel| channel.run().is_ok());
    }

    pub fn ioctl(
        &mut self,
        process: &Process,
        device: Device,
        request: u32,
        at: u64,
    ) -> io::Result<()> {
        if device == Device::UnifiedMemory {
            let status = UVM_STATUSES.iter().find(|it| it.0 == request);
            return status.map_or(Ok(()), |(_, offset)| process.write_u32s(at + offset, &OK));
        }
        // As in any ioctl, the lowest byte is its number, and 14 bits from bit 16 on are its argument's size.
        let size = (request >> 16 & 0x3fff) as usize;
        match request as u8 {
            RM_ALLOC => self.allocate(process, at, size),
            RM_FREE => {
                self.channels.remove(&(process.id()?, process.u32(at + free::OBJECT)?));
                process.write_u32s(at + free::STATUS, &OK)
            }
            RM_CONTROL => {
                // The driver makes some requests because it is waiting for the GPU.
                self.run_gpu();
                let (command, size) =
                    (process.u32(at + control::COMMAND)?, process.u32(at + control::SIZE)?);
                let id = process.id()?;
                let class_of = |handle| self.classes.get(&(id, handle)).copied();
                controls::answer(
                    process,
                    command,
                    process.u64(at + control::PARAMETERS)?,
                    size,
                    &class_of,
                )?;
                process.write_u32s(at + control::STATUS, &OK)
            }
            RM_MAP_MEMORY => {
                process.write(at + map::ADDRESS, &MAPPING.to_ne_bytes())?;
                process.write_u32s(at + map::STATUS, &OK)
            }
            CARD_INFO => {
                process.write(at, &vec![0; size])?;
                let fields = [
                    (card::IS_VALID, 1),
                    (card::PCI_BUS, 1),
                    (card::PCI_VENDOR_AND_DEVICE, A100),
                    (card::GPU_ID, GPU_ID),
                ];
                fields
                    .iter()
                    .try_for_each(|&(offset, value)| process.write_u32s(at + offset, &[value]))
            }
            CHECK_VERSION_STR => {
                process.write_u32s(at + version::REPLY, &[version::RECOGNIZED])?;
                process.write(at + version::TEXT, &process.driver_version()?)
            }
            number => {
                crate::trace(format_args!("ioctl {number:#x}"));
                Ok(())
            }
        }
    }

    fn allocate(&mut self, process: &Process, at: u64, size: usize) -> io::Result<()> {
        let (handle, class) = (process.u32(at + alloc::OBJECT)?, process.u32(at + alloc::CLASS)?);
        let object = (process.id()?, if handle == 0 { CLIENT } else { handle });
        self.classes.insert(object, class);
        if class == class::AMPERE_CHANNEL_GPFIFO_A {
            self.channels.insert(
                object,
                Channel::new(process.thread, process.u64(at + alloc::PARAMETERS)?)?,
            );
        }
        process.write_u32s(at + alloc::OBJECT, &[object.1])?;
        let status =
            if size == alloc::SHORT_SIZE { alloc::SHORT_STATUS } else { alloc::LONG_STATUS };
        process.write_u32s(at + status, &OK)
    }
}
