//! The stand-in's GPU computes nothing, so these tests check only that each call succeeds.

#![cfg(test)]

use std::hint::black_box;
use std::sync::{Arc, LazyLock};

use cudarc::driver::{
    CudaContext, CudaSlice, CudaStream, DevicePtr, LaunchConfig, PushKernelArg, sys,
};

const COUNT: usize = 256;
const BYTES: usize = COUNT * size_of::<u32>();
const KERNEL: &str = "
    .version 6.0
    .target sm_50
    .address_size 64
    .visible .entry clear_first(.param .u64 numbers) {
        .reg .b64 %at;
        ld.param.u64 %at, [numbers];
        st.u32 [%at], 0;
        ret;
    }";

/// Returns a stream, and some numbers on the device.
fn start() -> (Arc<CudaStream>, CudaSlice<u32>) {
    static CONTEXT: LazyLock<Arc<CudaContext>> = LazyLock::new(|| CudaContext::new(0).unwrap());
    let stream = CONTEXT.default_stream();
    let numbers = stream.clone_htod(&[7; COUNT]).unwrap();
    (stream, numbers)
}

fn launch(threads: u32) {
    let (stream, mut numbers) = start();
    let module = stream.context().load_module(KERNEL.into()).unwrap();
    let function = module.load_function("clear_first").unwrap();
    let shape =
        LaunchConfig { grid_dim: (1, 1, 1), block_dim: (threads, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: the kernel takes one pointer, and writes one number.
    unsafe { stream.launch_builder(&function).arg(&mut numbers).launch(shape) }.unwrap();
    stream.synchronize().unwrap();
}

mod correct {
    use super::*;

    #[test]
    fn allocates() {
        let (stream, _) = start();
        assert_eq!(stream.alloc_zeros::<u8>(1 << 20).unwrap().len(), 1 << 20);
    }

    /// cudarc copies into a vector that it has not initialised, and the comparison reads all of it.
    #[test]
    fn copies() {
        let (stream, small) = start();
        for numbers in [small, stream.alloc_zeros(1 << 18).unwrap()] {
            assert!(!stream.clone_dtoh(&numbers).unwrap().contains(&12345));
        }
    }

    #[test]
    fn copies_to_pinned_memory() {
        let (stream, numbers) = start();
        // SAFETY: the copy fills the memory before it is read.
        let mut pinned = unsafe { stream.context().alloc_pinned::<u32>(COUNT) }.unwrap();
        stream.memcpy_dtoh(&numbers, &mut pinned).unwrap();
        assert!(!pinned.as_slice().unwrap().contains(&12345));
    }

    #[test]
    fn launches() {
        launch(32);
    }
}

mod bugs {
    use super::*;

    #[test]
    fn freed_buffer() {
        let (stream, numbers) = start();
        let stale = black_box(vec![1u32; COUNT]).as_slice() as *const [u32];
        // SAFETY: none. This is the bug.
        unsafe { sys::cuMemcpyHtoD_v2(numbers.device_ptr(&stream).0, stale.cast(), BYTES) }
            .result()
            .unwrap();
    }

    #[test]
    fn short_buffer() {
        let (stream, numbers) = start();
        let mut short = vec![0u32; COUNT - 1];
        // SAFETY: none. This is the bug.
        unsafe {
            sys::cuMemcpyDtoH_v2(short.as_mut_ptr().cast(), numbers.device_ptr(&stream).0, BYTES)
        }
        .result()
        .unwrap();
    }

    #[test]
    fn unset_argument() {
        let unset = black_box(Vec::<u32>::with_capacity(1));
        // SAFETY: none. This is the bug.
        launch(1 | unsafe { unset.as_ptr().read_volatile() } & 31);
    }

    #[test]
    fn leak() {
        let (stream, numbers) = start();
        black_box(stream.clone_dtoh(&numbers).unwrap().leak().len());
    }
}
