//! Integers, floats and numerics.

use std::ffi::{c_char, c_int};

use crate::{Buffer, Kind, Type, Value, error};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BigNumbers {
    AsNumbers,
    AsText,
}

/// Whether `BigNumbers` makes a difference to values of this type.
pub fn has_big_numbers(ty: Type) -> bool {
    let innermost = std::iter::successors(Some(ty), |ty| ty.element()).last();
    innermost.is_some_and(|ty| matches!(ty.kind, Kind::Int8 | Kind::Numeric))
}

#[inline]
fn quoted_if(is_quoted: bool, out: &mut Buffer, write: impl FnOnce(&mut Buffer)) {
    let quote = |out: &mut Buffer| out.extend_with_start_of([b'"'], is_quoted.into());
    quote(out);
    write(out);
    quote(out);
}

#[inline]
pub fn write_integer(out: &mut Buffer, value: Value, numbers: BigNumbers) {
    let digits = |out: &mut Buffer| out.extend(itoa::Buffer::new().format(value.as_number()));
    quoted_if(numbers == BigNumbers::AsText, out, digits);
}

/// NaN and the infinities are no JSON numbers.
pub fn write_float(out: &mut Buffer, value: Value) {
    // Unguarded, because they are arithmetic that cannot raise.
    unsafe extern "C" {
        fn float_to_shortest_decimal_bufn(number: f32, text: *mut c_char) -> c_int;
        fn double_to_shortest_decimal_bufn(number: f64, text: *mut c_char) -> c_int;
    }
    let (bits, mut text) = (value.as_number(), [0u8; 32]);
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits as u64));
    // SAFETY: neither writes more than 24 bytes.
    let (length, is_finite) = unsafe {
        let text = text.as_mut_ptr().cast();
        match value.ty.length {
            4 => (float_to_shortest_decimal_bufn(single, text), single.is_finite()),
            _ => (double_to_shortest_decimal_bufn(double, text), double.is_finite()),
        }
    };
    quoted_if(!is_finite, out, |out| out.extend_with_start_of(text, length as usize));
}

/// `stored` is a numeric as Postgres keeps it on disk, a form that `pg_upgrade` relies on.
pub fn write_numeric(out: &mut Buffer, stored: &[u8], numbers: BigNumbers) {
    let (words, _) = stored.as_chunks();
    let Some((&header, rest)) = words.split_first() else { error::damaged_value("numeric") };
    match u16::from_ne_bytes(header) {
        0xC000 => out.extend(b"\"NaN\""),
        0xD000 => out.extend(b"\"Infinity\""),
        0xF000 => out.extend(b"\"-Infinity\""),
        header => {
            let number = Decimal::read(header, rest);
            quoted_if(numbers == BigNumbers::AsText, out, |out| number.write(out));
        }
    }
}

struct Decimal<'d> {
    is_negative: bool,
    /// How many decimal places it shows.
    scale: usize,
    /// The power of 10,000 that the first group stands for.
    weight: i32,
    /// Of four decimal digits each. Zeros at either end are left out.
    groups: &'d [[u8; 2]],
}

impl<'d> Decimal<'d> {
    fn read(header: u16, rest: &'d [[u8; 2]]) -> Self {
        let has = |bit: u16| header & bit != 0;
        if has(0x8000) {
            // The short form has a scale of six bits, and a signed weight of seven.
            let weight = i32::from(header & 0x3f) - if has(0x40) { 64 } else { 0 };
            let scale = usize::from(header >> 7 & 0x3f);
            return Self { is_negative: has(0x2000), scale, weight, groups: rest };
        }
        let Some((&weight, groups)) = rest.split_first() else { error::damaged_value("numeric") };
        let (scale, weight) = (usize::from(header & 0x3fff), i16::from_ne_bytes(weight).into());
        Self { is_negative: has(0x4000), scale, weight, groups }
    }

    fn group(&self, power: i32) -> u16 {
        let stored = usize::try_from(self.weight - power).ok().and_then(|at| self.groups.get(at));
        stored.map_or(0, |&group| u16::from_ne_bytes(group))
    }

    fn digits(&self, power: i32) -> [u8; 4] {
        let group = self.group(power);
        [group / 1000, group / 100 % 10, group / 10 % 10, group % 10].map(|it| b'0' + it as u8)
    }

    fn write(&self, out: &mut Buffer) {
        if self.is_negative {
            out.push(b'-');
        }
        let highest = self.weight.max(0);
        out.extend(itoa::Buffer::new().format(self.group(highest)));
        for power in (0..highest).rev() {
            out.extend(self.digits(power));
        }
        if self.scale > 0 {
            out.push(b'.');
        }
        for (place, written) in (1..).zip((0..self.scale).step_by(4)) {
            out.extend_with_start_of(self.digits(-place), self.scale - written);
        }
    }
}
