//! Request numbers. They are a stable ABI, so no header's version decides them.

#![cfg_attr(not(grindmark_shim), expect(dead_code, reason = "some are only the shim's"))]

// valgrind.h
pub(crate) const RUNNING_ON_VALGRIND: usize = 0x1001;
pub(crate) const DISCARD_TRANSLATIONS: usize = 0x1002;
pub(crate) const CLIENT_CALL1: usize = 0x1102;
pub(crate) const COUNT_ERRORS: usize = 0x1201;
pub(crate) const GDB_MONITOR_COMMAND: usize = 0x1202;
pub(crate) const CLO_CHANGE: usize = 0x1203;
pub(crate) const MALLOCLIKE_BLOCK: usize = 0x1301;
pub(crate) const FREELIKE_BLOCK: usize = 0x1302;
pub(crate) const CREATE_MEMPOOL: usize = 0x1303;
pub(crate) const DESTROY_MEMPOOL: usize = 0x1304;
pub(crate) const MEMPOOL_ALLOC: usize = 0x1305;
pub(crate) const MEMPOOL_FREE: usize = 0x1306;
pub(crate) const MEMPOOL_TRIM: usize = 0x1307;
pub(crate) const MOVE_MEMPOOL: usize = 0x1308;
pub(crate) const MEMPOOL_CHANGE: usize = 0x1309;
pub(crate) const MEMPOOL_EXISTS: usize = 0x130a;
pub(crate) const RESIZEINPLACE_BLOCK: usize = 0x130b;
pub(crate) const PRINTF_VALIST_BY_REF: usize = 0x1403;
pub(crate) const PRINTF_BACKTRACE_VALIST_BY_REF: usize = 0x1404;
pub(crate) const STACK_REGISTER: usize = 0x1501;
pub(crate) const STACK_DEREGISTER: usize = 0x1502;
pub(crate) const STACK_CHANGE: usize = 0x1503;
pub(crate) const CHANGE_ERR_DISABLEMENT: usize = 0x1801;

// memcheck.h
pub(crate) const MAKE_MEM_NOACCESS: usize = 0x4d43_0000;
pub(crate) const MAKE_MEM_UNDEFINED: usize = 0x4d43_0001;
pub(crate) const MAKE_MEM_DEFINED: usize = 0x4d43_0002;
pub(crate) const DISCARD: usize = 0x4d43_0003;
pub(crate) const CHECK_MEM_IS_ADDRESSABLE: usize = 0x4d43_0004;
pub(crate) const CHECK_MEM_IS_DEFINED: usize = 0x4d43_0005;
pub(crate) const DO_LEAK_CHECK: usize = 0x4d43_0006;
pub(crate) const COUNT_LEAKS: usize = 0x4d43_0007;
pub(crate) const GET_VBITS: usize = 0x4d43_0008;
pub(crate) const SET_VBITS: usize = 0x4d43_0009;
pub(crate) const CREATE_BLOCK: usize = 0x4d43_000a;
pub(crate) const MAKE_MEM_DEFINED_IF_ADDRESSABLE: usize = 0x4d43_000b;
pub(crate) const COUNT_LEAK_BLOCKS: usize = 0x4d43_000c;
pub(crate) const ENABLE_ADDR_ERROR_REPORTING_IN_RANGE: usize = 0x4d43_000d;
pub(crate) const DISABLE_ADDR_ERROR_REPORTING_IN_RANGE: usize = 0x4d43_000e;
