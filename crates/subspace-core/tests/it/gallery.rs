use super::*;

#[test]
fn append_retain_and_serde_preserve_the_bases() {
    let rng = &mut seeded_rng(0);
    let bases = [2, 0, 3, 1, 4].map(|rank| random_basis(rng, rank, 6));
    let mut all = make_gallery::<f32>(&bases[..2]);
    all.append(make_gallery(&bases[2..])).unwrap();
    assert_eq!(all, make_gallery(&bases));
    assert_eq!(all.subspace(3).unwrap(), make_subspace(&bases[3]));
    assert!(all.basis(5).is_err());

    let json = serde_json::to_string(&all).unwrap();
    assert_eq!(serde_json::from_str::<Gallery<f32>>(&json).unwrap(), all);
    assert!(serde_json::from_str::<Gallery<f32>>(&json.replace("[2,0,3,1,4]", "[2,0,3,1,5]")).is_err());

    all.retain(|index| index != 0 && index != 3).unwrap();
    assert_eq!(all, make_gallery(&[1, 2, 4].map(|index| bases[index].clone())));
}

#[test]
fn from_bases_rejects_a_non_orthonormal_basis() {
    let bases = [0, 1].map(|seed| random_basis(&mut seeded_rng(seed), 2, 5));
    let mut stacked = ndarray::stack![ndarray::Axis(0), bases[0], bases[1]];
    assert_eq!(Gallery::from_bases(stacked.view()).unwrap(), make_gallery(&bases));
    stacked[[1, 0, 0]] += 0.1;
    assert!(matches!(Gallery::from_bases(stacked.view()), Err(subspace_core::Error::InSet { index: 1, .. })));
}
