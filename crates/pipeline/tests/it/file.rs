use std::fs;

use subspace_pipeline::{Context, Error, FileError, Image, Model, Recipe, Result, Sample};

use super::models::{fit_models, fit_small_model, generate_waves};

fn get_file_error<T>(result: Result<T>) -> FileError {
    match result {
        Err(Error::File { cause, .. } | Error::Bytes(cause)) => cause,
        _ => panic!("expected an error about the file"),
    }
}

#[test]
fn a_reloaded_model_is_bit_identical() {
    let directory = tempfile::tempdir().unwrap();
    let (path, context) = (directory.path().join("m"), Context::default());
    for (model, samples) in fit_models() {
        model.save(&path).unwrap();
        let loaded = Model::load(&path).unwrap();
        assert_eq!(loaded.scores(&samples, &context).unwrap(), model.scores(&samples, &context).unwrap());
        assert!(loaded.to_bytes().unwrap() == fs::read(&path).unwrap());
    }
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
}

#[test]
fn corrupt_truncated_foreign_and_newer_files_are_rejected() {
    let mut bytes = fit_small_model().to_bytes().unwrap();
    for offset in (0..bytes.len()).filter(|offset| offset % 13 == 0 || *offset < 64) {
        bytes[offset] ^= 1 << (offset % 8);
        assert!(Model::from_bytes(&bytes).is_err(), "byte {offset}");
        bytes[offset] ^= 1 << (offset % 8);
        assert!(matches!(
            get_file_error(Model::from_bytes(&bytes[..offset])),
            FileError::WrongLength | FileError::NotAModel
        ));
    }
    assert!(matches!(get_file_error(Model::from_bytes(&bytes[..bytes.len() - 1])), FileError::WrongLength));
    assert!(matches!(get_file_error(Model::from_bytes(b"label,file\na,a.png\n")), FileError::NotAModel));
    let version = bytes.windows(4).position(|text| text == b":\"2\"").unwrap();
    bytes[version + 2] = b'3';
    assert!(matches!(get_file_error(Model::from_bytes(&bytes)), FileError::Newer { found: 3, latest: 2 }));
}

#[test]
fn concurrent_updates_are_all_saved() {
    let directory = tempfile::tempdir().unwrap();
    let path = &directory.path().join("m");
    fit_small_model().save(path).unwrap();
    std::thread::scope(|scope| {
        for i in 0..8 {
            let enroll = move |model: &mut Model| {
                model.enroll(&generate_waves(&[2.0 + i as f32]), &Context::default())
            };
            scope.spawn(move || Model::update(path, enroll).unwrap());
        }
    });
    assert_eq!(Model::load(path).unwrap().labels().len(), 4 + 8);
}

#[cfg(unix)]
#[test]
fn update_preserves_symlinks_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let directory = tempfile::tempdir().unwrap();
    let (link, target) = (directory.path().join("link"), directory.path().join("target"));
    symlink("target", &link).unwrap();
    fit_small_model().save(&link).unwrap();
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    Model::update(&link, |model| model.remove("0.2")).unwrap();
    assert!(link.is_symlink());
    assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(Model::load(&target).unwrap().labels().len(), 3);
}

#[test]
fn a_directory_is_not_replaced() {
    let directory = tempfile::tempdir().unwrap();
    assert!(matches!(get_file_error(fit_small_model().save(directory.path())), FileError::Io(_)));
}

#[test]
fn a_format_1_model_is_the_same_after_saving_it_in_the_current_format() {
    for name in ["vectors", "enrolled", "pixels", "histograms", "images", "total-cost"] {
        let old = Model::load(super::get_fixture(&format!("models/{name}.model"))).unwrap();
        let new = Model::from_bytes(&old.to_bytes().unwrap()).unwrap();
        let noise = super::generate_noise(28, 28, 0);
        let samples = [match old.vector_dimension() {
            Some(dimension) => super::create_sample(0, super::generate_noise(9, dimension, 0)),
            None => Sample::new("noise", Image::Floats(noise.abs().insert_axis(ndarray::Axis(2)).into())),
        }];
        let score = |model: &Model| model.scores(&samples, &Context::default()).unwrap();
        assert_eq!(
            (score(&new), new.recipe(), new.choices()),
            (score(&old), old.recipe(), old.choices()),
            "{name}"
        );
    }
}

#[test]
fn damage_in_a_gallery_that_stays_in_the_file_is_found_on_use() {
    let generate =
        |class: usize| super::create_sample(class, super::generate_noise(1, 1 << 15, class as u64));
    let (recipe, context) =
        (Recipe::from_toml("kind = 'sets'\ncalibrate = false\nmethod = {}"), Context::default());
    let samples = Vec::from_iter((0..260).map(generate));
    let mut bytes = recipe.unwrap().fit(&samples, &context).unwrap().to_bytes().unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let message = Model::load(&file).unwrap().scores(&samples[..1], &context).unwrap_err().to_string();
    assert!(message.contains("damaged"), "{message}");
}
