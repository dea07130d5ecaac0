//! Generated x86-64 code that bump-allocates a named object, and is then rewritten.
//!
//! Under Valgrind it reads the last object after a reset, on purpose.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn main() {
    use grindmark::{AllocHook, Name, Span, Tracker, memcheck, valgrind};

    /// `fn(top: *mut *mut u8) -> *mut u8`, which takes `size` bytes from `*top`.
    fn emit(size: u8, hook: &AllocHook<'_>) -> Vec<u8> {
        const PUSH_RBP: &[u8] = &[0x55];
        const MOV_RBP_RSP: &[u8] = &[0x48, 0x89, 0xe5];
        const MOV_RSI_AT_RDI: &[u8] = &[0x48, 0x8b, 0x37];
        const ADD_AT_RDI: &[u8] = &[0x48, 0x83, 0x07];
        const PUSH_RSI: &[u8] = &[0x56];
        const MOV_RDI: &[u8] = &[0x48, 0xbf];
        const MOV_EDX: &[u8] = &[0xba];
        const MOV_RAX: &[u8] = &[0x48, 0xb8];
        const CALL_RAX: &[u8] = &[0xff, 0xd0];
        const POP_RAX: &[u8] = &[0x58];
        const LEAVE: &[u8] = &[0xc9];
        const RET: &[u8] = &[0xc3];

        // The object's address is pushed twice, to keep the stack aligned for a call.
        let mut code =
            [PUSH_RBP, MOV_RBP_RSP, MOV_RSI_AT_RDI, ADD_AT_RDI, &[size], PUSH_RSI, PUSH_RSI]
                .concat();
        if memcheck::is_running() {
            let function = (AllocHook::call as *const () as usize).to_le_bytes();
            let hook = (std::ptr::from_ref(hook) as usize).to_le_bytes();
            code.extend(
                [MOV_RDI, &hook, MOV_EDX, &[size, 0, 0, 0], MOV_RAX, &function, CALL_RAX].concat(),
            );
        }
        [&code, POP_RAX, LEAVE, RET].concat()
    }

    let (mut nursery, tracker) = (vec![0u64; 512], Tracker::new());
    let mut top = nursery.as_mut_ptr().cast::<u8>();
    tracker.add_region(top, 4096);
    let hook = AllocHook::new(&tracker, Name::new("Point"));

    let access = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
    // SAFETY: a new mapping.
    let page = unsafe {
        libc::mmap(std::ptr::null_mut(), 4096, access, libc::MAP_PRIVATE | libc::MAP_ANON, -1, 0)
    };
    assert_ne!(page, libc::MAP_FAILED, "this system allows no writable code");

    let objects = [24, 40].map(|size| {
        let code = emit(size, &hook);
        // SAFETY: the code fits in the page, and is a function of this type.
        unsafe {
            page.cast::<u8>().copy_from(code.as_ptr(), code.len());
            valgrind::discard_translations(Span::new(page, code.len()));
            std::mem::transmute::<*mut libc::c_void, extern "C" fn(&mut *mut u8) -> *mut u8>(page)(
                &mut top,
            )
        }
    });
    println!("allocated {} bytes", top as usize - objects[0] as usize);

    tracker.reset();
    // SAFETY: the bytes are still the nursery's, but the object is gone: this is the bug.
    println!("{}", unsafe { objects[1].add(8).read() });
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
fn main() {
    eprintln!("this example emits code for x86-64 Linux");
}
