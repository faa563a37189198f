//! Samples from directories.

use std::path::{Path, PathBuf};

use super::format::{DataPath, Format};
use super::parts::Part;
use super::splits::get_file_name;
use super::{Kind, Scan};
use crate::{Error, Result, list_directory};

/// Stops a cycle of symbolic links.
const MAX_DEPTH: usize = 16;

#[derive(Default)]
struct Listing {
    directories: Vec<PathBuf>,
    /// The files that hold data, with their formats.
    files: Vec<(PathBuf, Format)>,
}

impl Listing {
    fn has_images(&self) -> bool {
        self.files.iter().any(|&(_, format)| format == Format::Image)
    }
}

impl Scan<'_> {
    /// One directory per class.
    pub(super) fn add_class_directories(&mut self, root: &Path) -> Result<()> {
        let (classes, files): (Vec<_>, Vec<_>) =
            list_directory(root)?.into_iter().partition(|entry| entry.is_dir());
        let is_data = |file: &PathBuf| {
            matches!(Format::detect(file), Format::Image | Format::Video | Format::Array | Format::Series)
        };
        self.dataset.ignored.extend(files.into_iter().filter(is_data));
        if classes.is_empty() {
            let reason = "found no subdirectories; expected one directory per class, or a CSV manifest";
            return Err(Error::malformed(root, reason));
        }
        if !self.reader.top_level_classes {
            self.check_not_splits(root, &classes)?;
        }
        for class in &classes {
            let label = get_file_name(class);
            let outcome = match self.reader.kind {
                Kind::Sets => self.add_class_sets(class, &label),
                Kind::Images => self.add_tree(class, Some(&label), 0),
            };
            self.skip_if_unreadable(outcome, Some(&label))?;
        }
        // Beside stacks of grayscale images, an array of 3 × height × width is three of them.
        if self.has_ambiguous_channels
            && self.has_grayscale_stack
            && self.loader.schema.channel_count.is_none()
        {
            *self = Scan::new(self.reader, self.needs_labels);
            self.loader.schema.channel_count = Some(1);
            return self.add_class_directories(root);
        }
        Ok(())
    }

    fn add_class_sets(&mut self, class: &Path, label: &str) -> Result<()> {
        let listing = self.list_data(class)?;
        if let (true, Some(directory)) = (listing.has_images(), listing.directories.first()) {
            let reason = format!(
                "found both images and directories, such as {}; put each set's images in a directory of its own",
                directory.display()
            );
            return Err(Error::malformed(class, reason));
        }
        self.add_file_sets(class, listing.files, Some(label))?;
        for directory in &listing.directories {
            let outcome = self.list_frames(directory);
            if let Some(parts) = self.skip_if_unreadable(outcome, Some(label))? {
                self.add_entry(directory.display().to_string(), Some(label), None, parts);
            }
        }
        Ok(())
    }

    /// The images of a directory are one set, and each other file is a set.
    fn add_file_sets(
        &mut self,
        directory: &Path,
        files: Vec<(PathBuf, Format)>,
        label: Option<&str>,
    ) -> Result<()> {
        let (images, others): (Vec<_>, _) =
            files.into_iter().partition(|&(_, format)| format == Format::Image);
        if !images.is_empty() {
            self.add_entry(directory.display().to_string(), label, None, into_parts(images));
        }
        for (file, format) in others {
            if format == Format::Series {
                let outcome = self.add_series_file(&file, label);
                self.skip_if_unreadable(outcome, label)?;
            } else {
                self.add_entry(file.display().to_string(), label, None, vec![Part::File(file.into())]);
            }
        }
        Ok(())
    }

    /// The files of a directory that is one set.
    pub(super) fn list_frames(&mut self, directory: &Path) -> Result<Vec<Part>> {
        let Listing { directories, files } = self.list_data(directory)?;
        if let (true, Some(inner)) = (files.is_empty(), directories.first()) {
            let reason =
                format!("found directories, such as {}, expected the frames of a set", inner.display());
            return Err(Error::malformed(directory, reason));
        }
        self.dataset.ignored.extend(directories);
        Ok(into_parts(files))
    }

    /// Every sample in a directory and below it.
    pub(super) fn add_tree(&mut self, directory: &Path, label: Option<&str>, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            let reason =
                format!("directories nest more than {MAX_DEPTH} deep; check for a cycle of symbolic links");
            return Err(Error::malformed(directory, reason));
        }
        let listing = self.list_data(directory)?;
        let is_one_set = self.reader.kind == Kind::Sets && listing.has_images();
        match self.reader.kind {
            Kind::Sets if self.are_single_frames(&listing.files) => {
                self.add_entry(directory.display().to_string(), label, None, into_parts(listing.files));
            }
            Kind::Sets => self.add_file_sets(directory, listing.files, label)?,
            Kind::Images => {
                for (file, _) in listing.files {
                    let outcome = self.add_file(&file.into(), label);
                    self.skip_if_unreadable(outcome, label)?;
                }
            }
        }
        if is_one_set {
            self.dataset.ignored.extend(listing.directories);
            return Ok(());
        }
        listing.directories.iter().try_for_each(|inner| self.add_tree(inner, label, depth + 1))
    }

    /// Whether these are arrays of one vector each, and so the frames of a set.
    fn are_single_frames(&self, files: &[(PathBuf, Format)]) -> bool {
        let is_single_frame = |(file, format): &(PathBuf, Format)| {
            format.is_numeric()
                && self
                    .loader
                    .load_sample(&DataPath::from(file.clone()))
                    .is_ok_and(|matrix| matrix.frames.len() == 1)
        };
        files.len() > 1 && files.iter().all(is_single_frame)
    }

    /// Tables beside images or videos are metadata, as are text files beside any other data.
    fn list_data(&mut self, directory: &Path) -> Result<Listing> {
        let (directories, mut files): (Vec<_>, _) =
            list_directory(directory)?.into_iter().partition(|entry| entry.is_dir());
        for excluded in &self.reader.excluded {
            files.retain(|file| {
                file.file_name() != excluded.file_name()
                    || file.canonicalize().is_ok_and(|file| file != *excluded)
            });
        }
        let formats: Vec<_> = files.iter().map(|file| Format::detect(file)).collect();
        let has_media = formats.iter().any(|format| matches!(format, Format::Image | Format::Video));
        let has_numbers =
            formats.iter().any(|format| matches!(format, Format::Array | Format::Table | Format::Series));
        let has_other_data = has_media || has_numbers || !directories.is_empty();
        let mut listing = Listing { directories, ..Listing::default() };
        for (file, format) in files.into_iter().zip(formats) {
            let is_documentation = ["readme", "license", "licence", "notes"]
                .iter()
                .any(|name| file.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(name)));
            let is_data = match format {
                Format::Image | Format::Video | Format::Array | Format::Series | Format::Unsupported => true,
                Format::Table => !has_media,
                Format::Text => !has_other_data && !is_documentation,
                Format::Other => false,
            };
            if is_data {
                listing.files.push((file, format));
            } else {
                self.dataset.ignored.push(file);
            }
        }
        if listing.files.is_empty() && listing.directories.is_empty() {
            self.dataset.empty.push(directory.to_owned());
        }
        Ok(listing)
    }
}

fn into_parts(files: Vec<(PathBuf, Format)>) -> Vec<Part> {
    files.into_iter().map(|(file, _)| Part::File(file.into())).collect()
}
