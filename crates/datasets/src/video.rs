//! Video frames, piped from ffmpeg 5.1 or later.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::path::Path;
use std::process::{Command, Stdio};

use ndarray::Array3;

use crate::images::gif;
use crate::{Error, Frames, Image, Result, VideoOptions};

/// Playlists are excluded: a file named like a video must not make ffmpeg open other files.
const CONTAINERS: &str =
    "mov,matroska,avi,mpeg,mpegts,mpegvideo,m4v,h264,hevc,flv,asf,ogg,gif,yuv4mpegpipe,mxf,dv";
/// Four times 8K.
const MAX_PIXELS: usize = 1 << 27;

/// With `size`, ffmpeg scales the frames to that height and width.
pub(crate) fn read(
    path: &Path,
    options: VideoOptions,
    size: Option<[usize; 2]>,
    visit: &mut dyn FnMut(Frames<'_>) -> ControlFlow<()>,
) -> Result<()> {
    path.metadata().map_err(Error::io(path))?;
    // ffmpeg does not report a truncated GIF.
    if gif::is_animated(path) {
        let outcome = gif::count_frames(path, usize::MAX);
        outcome.map_err(|cause| {
            Error::malformed(path, format!("the GIF file is damaged or truncated: {cause}"))
        })?;
    }
    let mut outcome = run_ffmpeg(path, options, size, visit)?;
    // A clip that is shorter than one period of the frame rate gives its first frame.
    if outcome == ControlFlow::Continue(0) && options.frame_rate.is_some() {
        outcome = run_ffmpeg(path, VideoOptions { frame_rate: None, max_frames: Some(1) }, size, visit)?;
    }
    if outcome == ControlFlow::Continue(0) {
        return Err(Error::malformed(path, "the video has no frame that ffmpeg can decode"));
    }
    Ok(())
}

/// Returns the number of frames, unless `visit` stopped early.
fn run_ffmpeg(
    path: &Path,
    options: VideoOptions,
    size: Option<[usize; 2]>,
    visit: &mut dyn FnMut(Frames<'_>) -> ControlFlow<()>,
) -> Result<ControlFlow<(), usize>> {
    let spawned = build_command(path, options, size).spawn();
    let mut ffmpeg = spawned.map_err(|cause| Error::NoFfmpeg { path: path.to_owned(), cause })?;
    let (frames, messages) = ffmpeg.stdout.take().zip(ffmpeg.stderr.take()).expect("both are piped");
    let (outcome, log, status) = std::thread::scope(|scope| {
        let log = scope.spawn(|| ErrorLog::read(messages));
        let outcome = forward_frames(&mut BufReader::new(frames), visit);
        if !matches!(outcome, Ok(ControlFlow::Continue(_))) {
            // This fails only if ffmpeg has already exited.
            let _ = ffmpeg.kill();
        }
        (outcome, log.join().unwrap_or_default(), ffmpeg.wait())
    });
    let status = status.map_err(Error::io(path))?;
    let reason = match (outcome, log.first_demuxer_error) {
        (Ok(ControlFlow::Break(())), _) => return Ok(ControlFlow::Break(())),
        (_, Some(message)) => message,
        (Err(cause), None) => log.first_error.unwrap_or(cause.to_string()),
        (Ok(frame_count), None) if status.success() => return Ok(frame_count),
        (Ok(_), None) => log.first_error.unwrap_or(status.to_string()),
    };
    let hint = if reason.contains("fps_mode") { "; ffmpeg 5.1 or later is required" } else { "" };
    Err(Error::malformed(path, format!("ffmpeg cannot read the video: {reason}{hint}")))
}

fn build_command(path: &Path, options: VideoOptions, size: Option<[usize; 2]>) -> Command {
    // The prefix keeps a name such as `-y` or `concat:a|b` from being interpreted.
    let mut input = OsString::from("file:");
    input.push(path);
    let mut command = Command::new("ffmpeg");
    // With -xerror, a corrupt packet or frame gives a failing exit status.
    command.args(["-nostdin", "-v", "error", "-xerror", "-max_pixels", &MAX_PIXELS.to_string()]);
    command.args(["-protocol_whitelist", "file", "-format_whitelist", CONTAINERS]);
    match options.frame_rate {
        Some(rate) => command.arg("-i").arg(input).args(["-vf", &format!("fps={rate}")]),
        // An input rate replaces the file's timestamps, so no frame is dropped or repeated because of them.
        None => command.args(["-r", "25", "-i"]).arg(input).args(["-fps_mode", "passthrough"]),
    };
    if let Some([height, width]) = size {
        command.args(["-s", &format!("{width}x{height}"), "-sws_flags", "area"]);
    }
    if let Some(count) = options.max_frames {
        command.args(["-frames:v", &count.to_string()]);
    }
    // The capital V excludes cover art.
    command.args(["-map", "0:V:0", "-f", "image2pipe", "-c:v", "ppm", "-pix_fmt", "rgb24", "pipe:1"]);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Decoders log errors about the references of a clip that was cut at an open GOP, whose frames are intact.
/// An error of the demuxer means a damaged or truncated file, even if ffmpeg exits with 0.
#[derive(Default)]
struct ErrorLog {
    first_error: Option<String>,
    first_demuxer_error: Option<String>,
}

impl ErrorLog {
    /// Reads to the end, so that ffmpeg never blocks on a full pipe.
    fn read(messages: impl Read) -> Self {
        let mut log = Self::default();
        for line in BufReader::new(messages).split(b'\n').map_while(io::Result::ok) {
            let line = String::from_utf8_lossy(&line);
            // The prefix is `[matroska,webm @ 0x55d0] ` or, in newer versions, `[in#0/matroska,webm @ 0x55d0] `.
            let prefixed = line.strip_prefix('[').and_then(|rest| rest.split_once("] "));
            let (source, message) = prefixed.unwrap_or(("", &line));
            let name = source.split([' ', ',']).next().unwrap_or_default();
            // Raw H.264 and HEVC streams have demuxers with the names of their decoders.
            let is_container =
                !["h264", "hevc"].contains(&name) && CONTAINERS.split(',').any(|known| known == name);
            if is_container || name.starts_with("in#") {
                log.first_demuxer_error.get_or_insert_with(|| message.trim().to_owned());
            }
            log.first_error.get_or_insert_with(|| message.trim().to_owned());
        }
        log
    }
}

/// Passes every frame to `visit`, and counts them.
fn forward_frames(
    stream: &mut impl BufRead,
    visit: &mut dyn FnMut(Frames<'_>) -> ControlFlow<()>,
) -> io::Result<ControlFlow<(), usize>> {
    let (mut batch, mut count) = (Vec::new(), 0);
    while !stream.fill_buf()?.is_empty() {
        let image = read_ppm(stream)?;
        let batch_size = image.compute_batch_size();
        batch.push(image);
        count += 1;
        let is_complete = batch.len() >= batch_size || stream.fill_buf()?.is_empty();
        if is_complete && visit(Frames::Images(std::mem::take(&mut batch))).is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(count))
}

/// One frame as ffmpeg writes it: the lines `P6`, `width height` and `255`, then the pixels.
fn read_ppm(stream: &mut impl BufRead) -> io::Result<Image<'static>> {
    let mut header = String::new();
    for _ in 0..3 {
        stream.by_ref().take(32).read_line(&mut header)?;
    }
    let numbers: Vec<usize> = header.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    match numbers[..] {
        [width, height, 255] if (1..=MAX_PIXELS).contains(&width.saturating_mul(height)) => {
            let mut pixels = vec![0; height * width * 3];
            stream.read_exact(&mut pixels)?;
            let pixels = Array3::from_shape_vec((height, width, 3), pixels).map_err(io::Error::other)?;
            Ok(Image::Bytes(pixels.into()))
        }
        _ => {
            Err(io::Error::other(format!("found the frame header {header:?}, expected that of a PPM image")))
        }
    }
}
