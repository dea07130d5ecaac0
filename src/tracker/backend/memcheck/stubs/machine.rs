//! The stubs' machine code, for each architecture that has them.
//!
//! A stub is a [`RequestStub`](crate::sys::RequestStub): it makes the request that its argument points at.
//!
//! ```text
//! named:      point the request register at the words; clear `is_pending`; trap; return the answer
//! stackless:  the same, but with a return address of 0 during the trap, so that Valgrind stops unwinding
//! ```

/// Instructions, each as its bytes.
type Code = &'static [&'static [u8]];

/// What an image needs to know about an architecture.
pub(super) struct Machine {
    pub(super) elf_machine: u16,
    pub(super) elf_flags: u32,
    /// The distance between stubs, in bytes. It fits a named stub, or one that stops Valgrind's unwinder.
    pub(super) stride: usize,
    /// The instructions before and after the trap.
    pub(super) named: [Code; 2],
    pub(super) stackless: [Code; 2],
    pub(super) trap: Code,
    /// The DWARF register number of the return address. `unwind_rules` say where to find it inside a stub.
    pub(super) return_column: u8,
    pub(super) unwind_rules: &'static [u8],
}

pub(super) const MACHINE: Option<&Machine> =
    if cfg!(target_endian = "big") || cfg!(not(target_pointer_width = "64")) {
        None
    } else if cfg!(target_arch = "x86_64") {
        Some(&x86_64::MACHINE)
    } else if cfg!(target_arch = "aarch64") {
        Some(&aarch64::MACHINE)
    } else if cfg!(target_arch = "powerpc64") {
        Some(&ppc64le::MACHINE)
    } else {
        None
    };

/// The offset of `is_pending` in a `Request`, on the 64-bit machines that have stubs.
const IS_PENDING: u8 = 48;

const DW_CFA_DEF_CFA: u8 = 0x0c;
const DW_CFA_OFFSET: u8 = 0x80;

mod x86_64 {
    use super::{DW_CFA_DEF_CFA, DW_CFA_OFFSET, Machine};

    const MOV_RAX_RDI: &[u8] = &[0x48, 0x89, 0xf8];
    const MOV_RAX_RDX: &[u8] = &[0x48, 0x89, 0xd0];
    const XOR_EDX_EDX: &[u8] = &[0x31, 0xd2];
    /// `mov [rdi + 48], rdx`
    const CLEAR_PENDING: &[u8] = &[0x48, 0x89, 0x57, super::IS_PENDING];
    const XCHG_RBX_RBX: &[u8] = &[0x48, 0x87, 0xdb];
    const PUSH_RDX: &[u8] = &[0x52];
    const POP_RCX: &[u8] = &[0x59];
    const RET: &[u8] = &[0xc3];

    const fn rol_rdi(bits: u8) -> [u8; 4] {
        [0x48, 0xc1, 0xc7, bits]
    }

    const RSP: u8 = 7;
    const RIP: u8 = 16;

    pub(super) const MACHINE: Machine = Machine {
        elf_machine: 62,
        elf_flags: 0,
        stride: 32,
        named: [&[MOV_RAX_RDI, XOR_EDX_EDX, CLEAR_PENDING], &[MOV_RAX_RDX, RET]],
        stackless: [&[MOV_RAX_RDI, XOR_EDX_EDX, PUSH_RDX, CLEAR_PENDING], &[POP_RCX, RET]],
        trap: &[&rol_rdi(3), &rol_rdi(13), &rol_rdi(61), &rol_rdi(51), XCHG_RBX_RBX],
        return_column: RIP,
        unwind_rules: &[DW_CFA_DEF_CFA, RSP, 8, DW_CFA_OFFSET | RIP, 1],
    };
}

mod aarch64 {
    use super::{DW_CFA_DEF_CFA, Machine};

    const LR: u32 = 30;
    const SP: u8 = 31;
    const ZERO: u32 = 31;

    const fn orr(to: u32, a: u32, b: u32) -> [u8; 4] {
        (0xaa00_0000 | b << 16 | a << 5 | to).to_le_bytes()
    }

    const fn mov(to: u32, from: u32) -> [u8; 4] {
        orr(to, ZERO, from)
    }

    const fn ror_x12(bits: u32) -> [u8; 4] {
        (0x93c0_0000 | 12 << 16 | bits << 10 | 12 << 5 | 12).to_le_bytes()
    }

    const fn str(value: u32, base: u32, offset: u8) -> [u8; 4] {
        (0xf900_0000 | (offset as u32 / 8) << 10 | base << 5 | value).to_le_bytes()
    }

    const CLEAR_PENDING: &[u8] = &str(ZERO, 0, super::IS_PENDING);
    const RET: &[u8] = &0xd65f_03c0_u32.to_le_bytes();

    pub(super) const MACHINE: Machine = Machine {
        elf_machine: 183,
        elf_flags: 0,
        stride: 48,
        named: [&[CLEAR_PENDING, &mov(4, 0), &mov(3, ZERO)], &[&mov(0, 3), RET]],
        stackless: [&[CLEAR_PENDING, &mov(4, 0), &mov(9, LR), &mov(LR, ZERO)], &[&mov(LR, 9), RET]],
        trap: &[&ror_x12(3), &ror_x12(13), &ror_x12(51), &ror_x12(61), &orr(10, 10, 10)],
        return_column: LR as u8,
        unwind_rules: &[DW_CFA_DEF_CFA, SP, 0],
    };
}

/// On this architecture Valgrind unwinds by following the stack's back chain, so each stub pushes a frame.
mod ppc64le {
    use super::{DW_CFA_DEF_CFA, Machine};

    const SP: u32 = 1;

    const fn or(to: u32, a: u32, b: u32) -> [u8; 4] {
        (31 << 26 | a << 21 | to << 16 | b << 11 | 444 << 1).to_le_bytes()
    }

    const fn addi(to: u32, from: u32, value: i16) -> [u8; 4] {
        (14 << 26 | to << 21 | from << 16 | value as u16 as u32).to_le_bytes()
    }

    const fn std(value: u32, offset: i16, base: u32) -> [u8; 4] {
        (62 << 26 | value << 21 | base << 16 | offset as u16 as u32).to_le_bytes()
    }

    const fn stdu(value: u32, offset: i16, base: u32) -> [u8; 4] {
        (u32::from_le_bytes(std(value, offset, base)) | 1).to_le_bytes()
    }

    const fn rotldi_r0(bits: u32) -> [u8; 4] {
        (30 << 26 | (bits & 31) << 11 | (bits >> 5) << 1).to_le_bytes()
    }

    const MFLR_R0: &[u8] = &0x7c08_02a6_u32.to_le_bytes();
    const BLR: &[u8] = &0x4e80_0020_u32.to_le_bytes();
    const MR_R4_R3: &[u8] = &or(4, 3, 3);
    const LI_R3_0: &[u8] = &addi(3, 0, 0);
    const CLEAR_PENDING: &[u8] = &std(3, super::IS_PENDING as i16, 4);
    const LEAVE: &[u8] = &addi(SP, SP, 32);

    pub(super) const MACHINE: Machine = Machine {
        elf_machine: 21,
        elf_flags: 2,
        stride: 64,
        named: [
            &[MFLR_R0, &std(0, 16, SP), &stdu(SP, -32, SP), MR_R4_R3, LI_R3_0, CLEAR_PENDING],
            &[LEAVE, BLR],
        ],
        stackless: [&[MR_R4_R3, LI_R3_0, &stdu(3, -32, SP), CLEAR_PENDING], &[LEAVE, BLR]],
        trap: &[&rotldi_r0(3), &rotldi_r0(13), &rotldi_r0(61), &rotldi_r0(51), &or(1, 1, 1)],
        return_column: 65,
        unwind_rules: &[DW_CFA_DEF_CFA, SP as u8, 32],
    };
}
