//! The dashboard in Chromium and Firefox, at desktop and phone widths.

mod actions;
mod browser;
mod driver;
mod live_updates;
mod navigation;
mod rendering;
mod review;
mod security;
