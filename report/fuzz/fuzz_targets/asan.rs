#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| grindmark_report_fuzz::read_after(
    "==1==ERROR: AddressSanitizer: ",
    bytes
));
