use crate::Shape;

/// The result type of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error in fitting or running a network.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum Error {
    #[error("the training set has no images")]
    NoImages,
    #[error("found {labels} labels for {images} images, expected one label per image")]
    LabelCount { images: usize, labels: usize },
    #[error("image {index} has shape {found}, expected {expected}; resize it first")]
    ImageShape { index: usize, found: Shape, expected: Shape },
    #[error("image {index}: {cause}")]
    InImage { index: usize, cause: Box<Error> },
    #[error("the training set has no clips")]
    NoClips,
    #[error(
        "clip {index} has {frame_count} frames of shape {found}, expected at least 1 of shape {expected}"
    )]
    ClipShape { index: usize, frame_count: usize, found: Shape, expected: Shape },
    #[error("clip {index}: {cause}")]
    InClip { index: usize, cause: Box<Error> },
    #[error("a pixel's magnitude is {0:e}, but at most 1e9 is supported; pixels normally run from 0 to 1")]
    PixelValue(f32),
    #[error(
        "{what} of {}×{} does not fit in {}×{} pixels; use larger images or a smaller size",
        size[0], size[1], image[0], image[1]
    )]
    ImageTooSmall { what: &'static str, size: [usize; 2], image: [usize; 2] },
    #[error(
        "a stage needs {required} directions of its patch space, which has only {available}; \
         use fewer or larger filters"
    )]
    TooManyFilters { required: usize, available: usize },
    #[error("the last stage has {found} filters, but a hash has at most {max} bits, one per filter")]
    TooManyBits { found: usize, max: usize },
    #[error("the network needs {found} {what}, but at most {max} are supported")]
    TooLarge { what: &'static str, found: usize, max: usize },
    #[error("{name} is {found}, expected {expected}")]
    InvalidParameter { name: &'static str, found: String, expected: &'static str },
    #[error(
        "a pyramid level of {level} cells per side leaves a cell without blocks; \
         use more blocks or a coarser level"
    )]
    EmptyCell { level: usize },
    #[error("the training images are flat, so no filters can be learned; DCT filters need no learning")]
    Flat,
    #[error(
        "{bank} filters need labelled images that are not flat from at least 2 classes, but found {found}; \
         PCA filters need no labels"
    )]
    TooFewClasses { bank: &'static str, found: usize },
    #[error(
        "the classes give {found} {bank} directions, but the stage needs {required}; \
         use fewer filters, or more varied images in each class"
    )]
    TooFewDirections { bank: &'static str, found: usize, required: usize },
    #[error("filters have shape {found:?}, expected {expected:?} (filters, height, width, channels)")]
    FilterShape { found: Vec<usize>, expected: [usize; 4] },
    #[error("the filter matrices of branch {branch} have shapes {found:?}, expected {expected:?}")]
    MatrixShapes { branch: usize, found: Vec<(usize, usize)>, expected: Vec<(usize, usize)> },
    #[error("the statistics come from another network, or from another pass over the images")]
    StatisticsMismatch,
    #[error("the network has {found} learned {what}, but its parameters specify {expected}")]
    Incomplete { what: &'static str, found: usize, expected: usize },
    #[error("the output buffer holds {found} {what}, expected {expected}")]
    OutputSize { what: &'static str, found: usize, expected: usize },
    #[error("unknown preset {found:?}, expected one of {known}")]
    UnknownPreset { found: String, known: String },
    #[error(transparent)]
    Algebra(#[from] subspace_linalg_backend::Error),
    #[error(transparent)]
    Subspace(#[from] subspace_core::Error),
    #[error(transparent)]
    Spectrum(#[from] subspace_whitening::Error),
    #[error(transparent)]
    Svm(#[from] subspace_linear_svm::Error),
}

/// Returns [`Error::InvalidParameter`] unless `valid` is true.
pub(crate) fn require(
    valid: bool,
    name: &'static str,
    found: impl std::fmt::Debug,
    expected: &'static str,
) -> Result<()> {
    if valid { Ok(()) } else { Err(Error::InvalidParameter { name, found: format!("{found:?}"), expected }) }
}

/// The product of `factors`, or an error if it exceeds `max`. Call it before allocating.
pub(crate) fn check_product(
    what: &'static str,
    factors: impl IntoIterator<Item = usize>,
    max: usize,
) -> Result<usize> {
    let found = factors.into_iter().fold(1, usize::saturating_mul);
    if found <= max { Ok(found) } else { Err(Error::TooLarge { what, found, max }) }
}
