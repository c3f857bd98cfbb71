//! Shields our arithmetic from a host that has set flush-to-zero, another rounding mode or traps.

/// Holds the thread in IEEE 754's default mode, and restores the host's mode and flags when dropped.
#[must_use]
pub struct FloatMode(control::Word, std::marker::PhantomData<*const ()>);

impl FloatMode {
    pub fn enter() -> Self {
        Self(control::swap(control::DEFAULT), std::marker::PhantomData)
    }
}

impl Drop for FloatMode {
    fn drop(&mut self) {
        control::swap(self.0);
    }
}

#[cfg(target_arch = "x86_64")]
mod control {
    pub type Word = u32;
    /// MXCSR with every exception masked.
    pub const DEFAULT: Word = 0x1f80;

    #[inline(never)]
    pub fn swap(new: Word) -> Word {
        let mut old = 0;
        // SAFETY: `new` is the default or a word that this register held before.
        unsafe { std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &raw const new) };
        old
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    pub type Word = u64;
    /// FPCR with no trap and no flushing.
    pub const DEFAULT: Word = 0;

    #[inline(never)]
    pub fn swap(new: Word) -> Word {
        let old;
        // SAFETY: `new` is the default or a word that this register held before.
        unsafe { std::arch::asm!("mrs {}, fpcr", "msr fpcr, {}", out(reg) old, in(reg) new) };
        old
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("eddypack supports x86-64 and AArch64");
