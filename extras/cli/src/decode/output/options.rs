//! The flags that choose what is printed.

use clap::ColorChoice;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Print a JSON object on each line
    #[arg(long)]
    pub(super) json: bool,

    /// Show the AMQP 1.0 sections of every stream record
    #[arg(long, conflicts_with = "summary")]
    pub(super) messages: bool,

    /// Count frames, messages and bytes by kind and connection, instead of showing frames
    #[arg(long)]
    pub(super) summary: bool,

    /// Do not shorten long bodies and lists in the transcript
    #[arg(long)]
    pub(super) full: bool,

    /// Show passwords and tokens, and the bytes of frames that might hold them
    #[arg(long)]
    pub(super) show_secrets: bool,

    /// When to colour the transcript
    #[arg(long, value_name = "WHEN", default_value_t = ColorChoice::Auto)]
    pub(super) color: ColorChoice,
}
