//! The replaced C functions. None allocates, since jemalloc reads the clock while it starts.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI64, AtomicPtr, Ordering::Relaxed};

static SHIFT_MICROS: AtomicPtr<AtomicI64> = AtomicPtr::new(null_mut());

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = map_clock_file;

extern "C" fn map_clock_file() {
    // SAFETY: the strings end in NUL, and each result is checked before it is used.
    unsafe {
        let path = libc::getenv(c"DLOCK_CLOCK_FILE".as_ptr());
        if path.is_null() {
            return;
        }
        let file = libc::open(path, libc::O_RDONLY);
        let page = libc::mmap(null_mut(), 8, libc::PROT_READ, libc::MAP_SHARED, file, 0);
        libc::close(file);
        if page != libc::MAP_FAILED {
            SHIFT_MICROS.store(page.cast(), Relaxed);
        }
    }
}

fn read(clock: libc::clockid_t) -> Option<libc::timespec> {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the kernel writes one timespec, and `now` is one.
    if unsafe { libc::syscall(libc::SYS_clock_gettime, clock, &raw mut now) } != 0 {
        return None;
    }
    if matches!(clock, libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE) {
        // SAFETY: the pointer is null or a page that stays mapped for the life of the process.
        let shift = unsafe { SHIFT_MICROS.load(Relaxed).as_ref() };
        let shift = shift.map_or(0, |shift| shift.load(Relaxed));
        let nanos = now.tv_sec * 1_000_000_000 + now.tv_nsec + shift * 1_000;
        (now.tv_sec, now.tv_nsec) = (nanos / 1_000_000_000, nanos % 1_000_000_000);
    }
    Some(now)
}

#[unsafe(no_mangle)]
extern "C" fn clock_gettime(clock: libc::clockid_t, out: &mut libc::timespec) -> c_int {
    read(clock).map_or(-1, |now| {
        *out = now;
        0
    })
}

#[unsafe(no_mangle)]
extern "C" fn gettimeofday(out: Option<&mut libc::timeval>, _zone: *mut c_void) -> c_int {
    if let (Some(out), Some(now)) = (out, read(libc::CLOCK_REALTIME)) {
        (out.tv_sec, out.tv_usec) = (now.tv_sec, now.tv_nsec / 1_000);
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn time(out: Option<&mut libc::time_t>) -> libc::time_t {
    let seconds = read(libc::CLOCK_REALTIME).map_or(-1, |now| now.tv_sec);
    if let Some(out) = out {
        *out = seconds;
    }
    seconds
}

/// Valkey opens modules with `RTLD_DEEPBIND`, which would give them the real clock.
#[unsafe(no_mangle)]
extern "C" fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void {
    type Dlopen = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
    // SAFETY: the next `dlopen` is the C library's, which has this signature.
    unsafe {
        let real = libc::dlsym(libc::RTLD_NEXT, c"dlopen".as_ptr());
        std::mem::transmute::<*mut c_void, Dlopen>(real)(path, flags & !libc::RTLD_DEEPBIND)
    }
}
