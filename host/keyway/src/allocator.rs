//! Settings for glibc's allocator.

/// Blocks of this size get pages of their own, which go back to the kernel when freed.
const LARGE_BYTES: i32 = 64 << 10;

/// By default each thread keeps a heap as large as its busiest moment, so compiling a plugin and
/// a few transfers would together hold some 30 MiB for good.
#[allow(unsafe_code, reason = "glibc has no other interface to these settings")]
pub fn give_memory_back() {
    // SAFETY: `mallopt` takes only numbers, and no other thread has been started yet.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE_BYTES);
    }
}
