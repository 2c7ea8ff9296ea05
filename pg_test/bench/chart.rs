//! The chart in the README: each speed-up as a bar from 1x, on a logarithmic scale.

use crate::measure::Spread;

const ROW: usize = 22;

fn x(ratio: f64) -> f64 {
    430.0 + 85.0 * ratio.clamp(0.5, 16.0).log2()
}

pub fn draw(speedups: &[(String, Spread)]) -> String {
    let height = 66 + ROW * speedups.len();
    let mut parts = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="830" height="{height}" font-family="sans-serif" font-size="13">"#),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        r#"<text x="10" y="20" font-weight="bold">Speed against the baseline: median and middle half of the trials. Orange is slower.</text>"#.to_owned(),
    ];
    for ratio in [0.5, 1.0, 2.0, 4.0, 8.0, 16.0] {
        let (x, stroke) = (x(ratio), if ratio == 1.0 { "#333" } else { "#ddd" });
        parts.push(format!(r#"<path d="M{x} 48V{}" stroke="{stroke}"/><text x="{x}" y="43" text-anchor="middle">{ratio}x</text>"#, height - 8));
    }
    for (row, (work, speedup)) in speedups.iter().enumerate() {
        let (y, fill) = (64 + ROW * row, if speedup.median >= 1.0 { "#3b7dbf" } else { "#e08a2c" });
        let [one, median, low, high] = [1.0, speedup.median, speedup.low, speedup.high].map(x);
        parts.push(format!(
            r##"<text x="10" y="{}">{work}</text><path d="M{one:.0} {y}H{median:.0}" stroke="{fill}" stroke-width="14"/><path d="M{low:.0} {y}H{high:.0}" stroke="#222"/><text x="{:.0}" y="{0}">{:.2}x</text>"##,
            y + 4,
            high.max(one) + 6.0,
            speedup.median
        ));
    }
    parts.join("\n") + "\n</svg>\n"
}
