//! What the host's Rust program takes from `std`, on top of start.c. The models' modules see none of it.

#![no_std]
#![no_main]

extern crate alloc;
use alloc::{boxed::Box, string::String, vec, vec::Vec};

unsafe extern "C" {
    fn board_read(to: *mut u8, bytes: usize) -> usize;
    fn board_write(from: *const u8, bytes: usize);
    fn board_say(text: *const u8, bytes: usize);
    safe fn board_exit(status: i32) -> !;
    safe fn board_allocate(bytes: usize) -> *mut u8;
    safe fn board_instructions() -> u64;
}

macro_rules! eprintln {
    ($($format:tt)*) => {{
        let text = alloc::format!($($format)*);
        unsafe { board_say(text.as_ptr(), text.len()) }
    }};
}

macro_rules! thread_local {
    ($(#[$about:meta])* static $name:ident: $type:ty = $value:expr;) => {
        static $name: std::Local<$type> = std::Local(core::cell::LazyCell::new(|| $value));
    };
}

struct Heap;

unsafe impl alloc::alloc::GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: core::alloc::Layout) -> *mut u8 {
        board_allocate(layout.size())
    }

    unsafe fn dealloc(&self, _: *mut u8, _: core::alloc::Layout) {}
}

#[global_allocator]
static HEAP: Heap = Heap;

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    eprintln!("{info}");
    board_exit(1)
}

static mut ARGUMENTS: &[*const core::ffi::c_char] = &[];

#[unsafe(export_name = "main")]
unsafe extern "C" fn enter(count: usize, arguments: *const *const core::ffi::c_char) -> i32 {
    unsafe { ARGUMENTS = core::slice::from_raw_parts(arguments, count) };
    main().map_or_else(|error| panic!("{error}"), |()| 0)
}

#[allow(dead_code, unused_imports)]
mod std {
    pub use core::{cell, error, fmt, hint, mem, slice};

    /// There is one thread.
    pub struct Local<T>(pub cell::LazyCell<T>);
    unsafe impl<T> Sync for Local<T> {}

    impl<T> Local<cell::RefCell<T>> {
        pub fn with_borrow_mut<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
            work(&mut self.0.borrow_mut())
        }
    }

    pub mod env {
        pub fn args() -> impl Iterator<Item = alloc::string::String> {
            unsafe { { crate::ARGUMENTS }.iter().map(|&text| core::ffi::CStr::from_ptr(text).to_string_lossy().into()) }
        }
    }

    pub mod process {
        pub fn exit(status: i32) -> ! {
            crate::board_exit(status)
        }
    }

    pub mod time {
        pub struct Instant(u64);

        impl Instant {
            pub fn now() -> Self {
                Self(crate::board_instructions())
            }

            pub fn elapsed(&self) -> core::time::Duration {
                core::time::Duration::from_nanos(crate::board_instructions() - self.0)
            }
        }
    }

    pub mod io {
        pub struct Stream;
        pub use {self::stream as stdin, self::stream as stdout};

        pub fn stream() -> Stream {
            Stream
        }

        pub trait Read {
            fn read_exact(&mut self, to: &mut [u8]) -> Result<(), &'static str> {
                (unsafe { crate::board_read(to.as_mut_ptr(), to.len()) } == to.len()).then_some(()).ok_or("it is short")
            }
        }

        pub trait Write {
            fn write_all(&mut self, from: &[u8]) -> Result<(), &'static str> {
                Ok(unsafe { crate::board_write(from.as_ptr(), from.len()) })
            }
        }

        impl Read for Stream {}
        impl Write for Stream {}
    }
}

