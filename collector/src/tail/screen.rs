//! The full-screen view.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anyhow::Result;
use gpucollector_render::{bar, fit, printable};
use gpucollector_reports::live::{DeviceNow, Frame, KernelNow, ReasonRow};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Wrap};
use tokio::sync::mpsc;

use super::gauges::{Gauge, gauges, in_words};
use super::plain::verdict;
use super::{devices, percent};

/// The commonest reasons, in the terminal colours nearest to Okabe and Ito's colour-blind set.
const COLOURS: [(&str, u8); 7] = [
    ("selected", 36),
    ("long_scoreboard", 166),
    ("short_scoreboard", 178),
    ("math_pipe_throttle", 25),
    ("barrier", 175),
    ("wait", 74),
    ("not_selected", 115),
];

/// A label, a value and a short bar: two fit a terminal of 80 columns.
const GAUGE_WIDTH: usize = 38;

/// Puts the terminal back when dropped.
pub struct Screen {
    terminal: DefaultTerminal,
    events: mpsc::Receiver<Event>,
    frame: Frame,
}

impl Screen {
    pub fn open() -> Result<Self> {
        let terminal = ratatui::try_init()?;
        let (sender, events) = mpsc::channel(16);
        std::thread::spawn(move || {
            while event::read().is_ok_and(|event| sender.blocking_send(event).is_ok()) {}
        });
        Ok(Self { terminal, events, frame: Frame::default() })
    }

    pub fn show(&mut self, frame: Frame) -> Result<()> {
        self.frame = frame;
        self.draw()
    }

    /// Follows the terminal's size meanwhile.
    pub async fn until_quit(&mut self) -> Result<()> {
        while let Some(event) = self.events.recv().await {
            match event.as_key_press_event().map(|key| (key.code, key.modifiers)) {
                Some(
                    (KeyCode::Char('q') | KeyCode::Esc, _)
                    | (KeyCode::Char('c'), KeyModifiers::CONTROL),
                ) => break,
                _ => self.draw()?,
            }
        }
        Ok(())
    }

    fn draw(&mut self) -> Result<()> {
        let frame = &self.frame;
        self.terminal.draw(|screen| {
            let width = usize::from(screen.area().width).max(1);
            let notes: Vec<_> =
                frame.notes.iter().map(|note| Line::from(printable(note)).yellow()).collect();
            let note_rows =
                notes.iter().map(|note| (note.width() * 9 / 8).div_ceil(width) as u16).sum();
            let [main, bottom] =
                Layout::vertical([Constraint::Fill(1), Constraint::Length(note_rows)])
                    .areas(screen.area());
            screen.render_widget(Paragraph::new(body(frame, width, main.height.into())), main);
            screen.render_widget(Paragraph::new(notes).wrap(Wrap { trim: true }), bottom);
        })?;
        Ok(())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        ratatui::restore();
    }
}

fn colour(reason: &str) -> Color {
    let grey = || 240 + (BuildHasherDefault::<DefaultHasher>::new().hash_one(reason) % 10) as u8;
    Color::Indexed(
        COLOURS.iter().find(|known| known.0 == reason).map_or_else(grey, |known| known.1),
    )
}

fn body(frame: &Frame, width: usize, height: usize) -> Vec<Line<'static>> {
    let (name_width, bar_width) = ((width / 4).clamp(18, 56), (width / 8).clamp(8, 30));
    let words_width = width.saturating_sub(name_width + bar_width + 9);
    let row = |name: &str, share: String, bar: Vec<Span<'static>>, words: &str| {
        let padding = " ".repeat(bar_width.saturating_sub(bar.iter().map(Span::width).sum()) + 1);
        let before = Span::from(format!("{} {share:>6} ", fit(&printable(name), name_width)));
        Line::from_iter(
            [before]
                .into_iter()
                .chain(bar)
                .chain([padding.into(), fit(&printable(words), words_width).into()]),
        )
    };
    let plain_bar = |share: Option<f64>| Span::from(bar(share.unwrap_or(0.0), bar_width));
    let title = format!("gpuagent  {}", printable(&frame.runs.join(", ")));
    let hint = format!("  the last {} s; q quits", frame.window_ns as f64 / 1e9);
    let mut lines = vec![Line::from(vec![title.bold(), hint.dim()]), Line::default()];
    let (overview, shown) = devices::within(frame, height / 3);
    lines.extend(overview.map(|overview| Line::from(overview.bold())));
    lines.extend(shown.iter().map(|device| {
        row(
            &devices::name(frame, device),
            percent(device.busy_pct),
            vec![plain_bar(device.busy_pct)],
            &activity(device),
        )
    }));
    lines.extend(counters(frame, &shown, width, height / 4));

    let rows_left = height.saturating_sub(lines.len() + 4);
    let reason_rows = rows_left.saturating_sub(frame.kernels.len()).max(rows_left / 2);
    if !frame.stalls.is_empty() {
        lines.extend([Line::default(), "Stall reasons".bold().into()]);
        lines.extend(frame.stalls.iter().take(reason_rows).map(|stall| {
            let bar = plain_bar(stall.share_pct).fg(colour(&stall.reason));
            row(
                &stall.reason,
                percent(stall.share_pct),
                vec![bar],
                stall.meaning.as_deref().unwrap_or(""),
            )
        }));
    }
    if !frame.kernels.is_empty() {
        lines.extend([Line::default(), "Hottest kernels".bold().into()]);
        lines.extend(frame.kernels.iter().map(|kernel| {
            let bar = if kernel.stalls.is_empty() {
                vec![plain_bar(kernel.share_pct)]
            } else {
                stacked(kernel, bar_width)
            };
            let (verdict, meaning) = verdict(kernel);
            let fits = verdict.len() + meaning.len() <= words_width;
            let words = if fits { verdict + &meaning } else { verdict };
            row(&kernel.short_name, percent(kernel.share_pct), bar, &words)
        }));
    }
    lines
}

/// Follows the device's busy share.
fn activity(device: &DeviceNow) -> String {
    let launches = |rate: f64| format!("busy, {}", devices::launches(rate));
    let work = device.launches_per_s.map_or(devices::NO_WORK.into(), launches);
    let sampled = device.coverage_pct.map(|pct| format!(", {pct:.0}% sampled"));
    work + &sampled.unwrap_or_default()
}

/// Each device's gauges side by side, or a line for each device if those need more than `height`.
fn counters(
    frame: &Frame,
    shown: &[&DeviceNow],
    width: usize,
    height: usize,
) -> Vec<Line<'static>> {
    let devices = shown.iter().filter_map(|device| {
        let name = printable(&devices::name(frame, device)).into_owned();
        Some((name, gauges(device.whole_device.as_ref()?)))
    });
    let devices: Vec<_> = devices.collect();
    let heading = |name: &str| {
        let title = format!("Counters of {name}").bold();
        [Line::default(), vec![title, "  whole device, other programs included".dim()].into()]
    };
    let across = (width / GAUGE_WIDTH).max(1);
    let gauge = |Gauge { label, value, share_pct }: &Gauge| {
        let room = (width / across).saturating_sub(23);
        let (filled, has_scale) = (bar(share_pct.unwrap_or(0.0), room), share_pct.is_some());
        let rest = if has_scale { "·" } else { " " }.repeat(room - filled.chars().count());
        [format!("{label:10} {value:>9} ").into(), filled.cyan(), rest.dim(), "  ".into()]
    };
    let panels = devices.iter().flat_map(|(name, gauges)| {
        let rows = gauges.chunks(across).map(|row| Line::from_iter(row.iter().flat_map(gauge)));
        heading(name).into_iter().chain(rows)
    });
    let panels: Vec<_> = panels.collect();
    if devices.len() <= 1 || panels.len() <= height {
        return panels;
    }
    let lines = devices.iter().map(|(name, gauges)| format!("{name}: {}", in_words(gauges)).into());
    heading("each GPU").into_iter().chain(lines.take(height)).collect()
}

/// The kernel's own mix of reasons, across the whole width.
fn stacked(kernel: &KernelNow, width: usize) -> Vec<Span<'static>> {
    let (mut share, mut drawn) = (0.0, 0);
    let segment = |stall: &ReasonRow| {
        share += stall.share_pct.unwrap_or(0.0);
        let end = (share / 100.0 * width as f64).round() as usize;
        "▆".repeat(end - std::mem::replace(&mut drawn, end)).fg(colour(&stall.reason))
    };
    kernel.stalls.iter().map(segment).collect()
}
