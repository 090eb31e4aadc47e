//! The process's allocator, which trades memory for speed unless a job has little to spare.

use std::ffi::{c_int, c_long};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, which the crate does not name. A test checks the number.
const PURGE_DELAY: c_int = 15;
const FRUGAL_PURGE_DELAY_MILLIS: c_long = 10;

unsafe extern "C" {
    fn mi_option_set(option: c_int, value: c_long);
}

/// Gives up huge pages, and hands freed memory back soon. With both as they were, a job whose state is
/// on disk holds about twice what it uses.
pub fn be_frugal() {
    // SAFETY: it stores an integer in mimalloc's table of options, whose bounds it checks.
    unsafe { mi_option_set(PURGE_DELAY, FRUGAL_PURGE_DELAY_MILLIS) };
    #[cfg(target_os = "linux")]
    {
        let [on, unused]: [libc::c_ulong; 2] = [1, 0];
        // SAFETY: this request takes only integers, and changes only how the kernel backs new pages.
        if unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, on, unused, unused, unused) } != 0 {
            tracing::debug!("cannot turn huge pages off: {}", std::io::Error::last_os_error());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    unsafe extern "C" {
        fn mi_option_get(option: c_int) -> c_long;
    }

    #[test]
    fn the_option_is_the_one_whose_default_is_a_second() {
        // SAFETY: it reads an integer from mimalloc's table of options, whose bounds it checks.
        assert_eq!(unsafe { mi_option_get(PURGE_DELAY) }, 1000);
    }
}
