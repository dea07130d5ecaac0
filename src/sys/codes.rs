//! Request numbers. They are a stable ABI, so no header's version decides them.
//!
//! `scripts/check-codes` checks this file against Valgrind's headers, and `--write` rewrites it.

#![cfg_attr(not(grindmark_shim), allow(dead_code))]

// valgrind.h
pub(crate) const RUNNING_ON_VALGRIND: usize = 0x1001;
pub(crate) const DISCARD_TRANSLATIONS: usize = 0x1002;
pub(crate) const VALGRIND_REPLACES_MALLOC: usize = 0x1003;
pub(crate) const VALGRIND_GET_TOOLNAME: usize = 0x1004;
pub(crate) const CLIENT_CALL0: usize = 0x1101;
pub(crate) const CLIENT_CALL1: usize = 0x1102;
pub(crate) const CLIENT_CALL2: usize = 0x1103;
pub(crate) const CLIENT_CALL3: usize = 0x1104;
pub(crate) const COUNT_ERRORS: usize = 0x1201;
pub(crate) const GDB_MONITOR_COMMAND: usize = 0x1202;
pub(crate) const CLO_CHANGE: usize = 0x1203;
pub(crate) const MALLOCLIKE_BLOCK: usize = 0x1301;
pub(crate) const RESIZEINPLACE_BLOCK: usize = 0x130b;
pub(crate) const FREELIKE_BLOCK: usize = 0x1302;
pub(crate) const CREATE_MEMPOOL: usize = 0x1303;
pub(crate) const DESTROY_MEMPOOL: usize = 0x1304;
pub(crate) const MEMPOOL_ALLOC: usize = 0x1305;
pub(crate) const MEMPOOL_FREE: usize = 0x1306;
pub(crate) const MEMPOOL_TRIM: usize = 0x1307;
pub(crate) const MOVE_MEMPOOL: usize = 0x1308;
pub(crate) const MEMPOOL_CHANGE: usize = 0x1309;
pub(crate) const MEMPOOL_EXISTS: usize = 0x130a;
pub(crate) const PRINTF_VALIST_BY_REF: usize = 0x1403;
pub(crate) const PRINTF_BACKTRACE_VALIST_BY_REF: usize = 0x1404;
pub(crate) const STACK_REGISTER: usize = 0x1501;
pub(crate) const STACK_DEREGISTER: usize = 0x1502;
pub(crate) const STACK_CHANGE: usize = 0x1503;
pub(crate) const LOAD_PDB_DEBUGINFO: usize = 0x1601;
pub(crate) const MAP_IP_TO_SRCLOC: usize = 0x1701;
pub(crate) const CHANGE_ERR_DISABLEMENT: usize = 0x1801;
pub(crate) const INNER_THREADS: usize = 0x1902;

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

// callgrind.h
pub(crate) const DUMP_STATS: usize = 0x4354_0000;
pub(crate) const ZERO_STATS: usize = 0x4354_0001;
pub(crate) const TOGGLE_COLLECT: usize = 0x4354_0002;
pub(crate) const DUMP_STATS_AT: usize = 0x4354_0003;
pub(crate) const START_INSTRUMENTATION: usize = 0x4354_0004;
pub(crate) const STOP_INSTRUMENTATION: usize = 0x4354_0005;

// cachegrind.h
pub(crate) const CG_START_INSTRUMENTATION: usize = 0x4347_0000;
pub(crate) const CG_STOP_INSTRUMENTATION: usize = 0x4347_0001;

// dhat.h
pub(crate) const DHAT_AD_HOC_EVENT: usize = 0x4448_0000;
pub(crate) const DHAT_HISTOGRAM_MEMORY: usize = 0x4448_0001;

// helgrind.h
pub(crate) const HG_CLEAN_MEMORY: usize = 0x4847_0000;
pub(crate) const HG_PTHREAD_MUTEX_INIT_POST: usize = 0x4847_0103;
pub(crate) const HG_PTHREAD_MUTEX_DESTROY_PRE: usize = 0x4847_0104;
pub(crate) const HG_PTHREAD_MUTEX_UNLOCK_PRE: usize = 0x4847_0105;
pub(crate) const HG_PTHREAD_MUTEX_UNLOCK_POST: usize = 0x4847_0106;
pub(crate) const HG_PTHREAD_MUTEX_ACQUIRE_PRE: usize = 0x4847_0107;
pub(crate) const HG_PTHREAD_MUTEX_ACQUIRE_POST: usize = 0x4847_0108;
pub(crate) const HG_PTHREAD_RWLOCK_INIT_POST: usize = 0x4847_010e;
pub(crate) const HG_PTHREAD_RWLOCK_DESTROY_PRE: usize = 0x4847_010f;
pub(crate) const HG_PTHREAD_RWLOCK_ACQUIRED: usize = 0x4847_0111;
pub(crate) const HG_PTHREAD_RWLOCK_RELEASED: usize = 0x4847_0112;
pub(crate) const HG_POSIX_SEM_INIT_POST: usize = 0x4847_0114;
pub(crate) const HG_POSIX_SEM_DESTROY_PRE: usize = 0x4847_0115;
pub(crate) const HG_POSIX_SEM_RELEASED: usize = 0x4847_0116;
pub(crate) const HG_POSIX_SEM_ACQUIRED: usize = 0x4847_0117;
pub(crate) const HG_PTHREAD_BARRIER_INIT_PRE: usize = 0x4847_0118;
pub(crate) const HG_PTHREAD_BARRIER_WAIT_PRE: usize = 0x4847_0119;
pub(crate) const HG_PTHREAD_BARRIER_DESTROY_PRE: usize = 0x4847_011a;
pub(crate) const HG_CLIENTREQ_UNIMP: usize = 0x4847_0120;
pub(crate) const HG_USERSO_SEND_PRE: usize = 0x4847_0121;
pub(crate) const HG_USERSO_RECV_POST: usize = 0x4847_0122;
pub(crate) const HG_USERSO_FORGET_ALL: usize = 0x4847_0123;
pub(crate) const HG_ARANGE_MAKE_UNTRACKED: usize = 0x4847_0127;
pub(crate) const HG_ARANGE_MAKE_TRACKED: usize = 0x4847_0128;
pub(crate) const HG_PTHREAD_BARRIER_RESIZE_PRE: usize = 0x4847_0129;
pub(crate) const HG_CLEAN_MEMORY_HEAPBLOCK: usize = 0x4847_012a;
pub(crate) const HG_GET_ABITS: usize = 0x4847_012e;
pub(crate) const HG_GNAT_DEPENDENT_MASTER_JOIN: usize = 0x4847_013d;

// drd.h
pub(crate) const DRD_GET_VALGRIND_THREAD_ID: usize = 0x4452_0000;
pub(crate) const DRD_GET_DRD_THREAD_ID: usize = 0x4452_0001;
pub(crate) const DRD_START_SUPPRESSION: usize = 0x4452_0002;
pub(crate) const DRD_FINISH_SUPPRESSION: usize = 0x4452_0003;
pub(crate) const DRD_START_TRACE_ADDR: usize = 0x4452_0004;
pub(crate) const DRD_STOP_TRACE_ADDR: usize = 0x4452_0005;
pub(crate) const DRD_RECORD_LOADS: usize = 0x4452_0006;
pub(crate) const DRD_RECORD_STORES: usize = 0x4452_0007;
pub(crate) const DRD_SET_THREAD_NAME: usize = 0x4452_0008;
pub(crate) const DRD_ANNOTATION_UNIMP: usize = 0x4452_0009;
pub(crate) const DRD_ANNOTATE_SEM_INIT_PRE: usize = 0x4452_000a;
pub(crate) const DRD_ANNOTATE_SEM_DESTROY_POST: usize = 0x4452_000b;
pub(crate) const DRD_ANNOTATE_SEM_WAIT_PRE: usize = 0x4452_000c;
pub(crate) const DRD_ANNOTATE_SEM_WAIT_POST: usize = 0x4452_000d;
pub(crate) const DRD_ANNOTATE_SEM_POST_PRE: usize = 0x4452_000e;
pub(crate) const DRD_IGNORE_MUTEX_ORDERING: usize = 0x4452_000f;
