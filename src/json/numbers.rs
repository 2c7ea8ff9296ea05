//! JSON numbers, exactly, however they are written.

/// Its digits times a power of ten. Equal numbers have equal fields.
#[derive(PartialEq, Default)]
pub struct Decimal {
    is_negative: bool,
    /// With no zero at either end, and so empty for 0.
    digits: String,
    exponent: i64,
}

impl Decimal {
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|it| it.is_ascii_digit())
        {
            return None;
        }
        pg::heap::require_room(mantissa.len() * 2);
        let all = [whole, fraction].concat();
        let digits = all.trim_matches('0').to_owned();
        let zeros_at_end = all.len() - all.trim_end_matches('0').len();
        let exponent = exponent.parse::<i32>().ok()?;
        let exponent = i64::from(exponent) + zeros_at_end as i64 - fraction.len() as i64;
        let is_negative = unsigned.len() < text.len();
        Some(if digits.is_empty() {
            Self::default()
        } else {
            Self { is_negative, digits, exponent }
        })
    }
}

/// Many encoders write 130 as `130.0` or `1.3e2`.
pub fn whole_number(text: &str) -> Option<i64> {
    let Decimal { is_negative, digits, exponent } = Decimal::parse(text)?;
    let digits = if digits.is_empty() { 0 } else { digits.parse::<i128>().ok()? };
    let size = digits.checked_mul(10_i128.checked_pow(exponent.try_into().ok()?)?)?;
    (if is_negative { -size } else { size }).try_into().ok()
}
