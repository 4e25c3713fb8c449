//! Settings for glibc's allocator.

/// Blocks of this size get pages of their own, which go back to the kernel when freed. It is
/// above the 408 KiB in which downloads arrive: fresh pages for each piece cost more than its hash.
const LARGE_BYTES: i32 = 512 << 10;
/// So much free memory stays at the heap's end, for the next few pieces.
const SPARE_BYTES: i32 = 2 << 20;

/// By default each thread keeps a heap as large as its busiest moment, so compiling a plugin and
/// a few transfers would together hold some 30 MiB for good.
#[allow(unsafe_code, reason = "glibc has no other interface to these settings")]
pub fn give_memory_back() {
    // SAFETY: `mallopt` takes only numbers, and no other thread has been started yet.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE_BYTES);
        libc::mallopt(libc::M_TRIM_THRESHOLD, SPARE_BYTES);
    }
}
