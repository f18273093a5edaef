"""All that crosses the wire: values, messages, frames and sessions. No I/O and no clock."""
