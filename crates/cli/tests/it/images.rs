use crate::support::{Shell, to_f64};

#[test]
fn fashion_mnist_is_classified_and_reports_embed_images() {
    let shell = Shell::new();
    shell.run_json("fit images fashion/train.csv -o m --method pcanet");
    let result = shell.run_json("evaluate m fashion/test.csv --report report.html");
    assert!(to_f64(&result["accuracy"]) > 0.8, "{}", result["accuracy"]);
    assert_eq!(shell.read_text("report.html").matches("<img").count(), 36);

    let predictions = shell.run_json("predict m fashion/sneaker.png fashion/bag.png");
    assert_eq!([0, 1].map(|input| &predictions["predictions"][input]["label"]), ["sneaker", "bag"]);
    let feature_count = shell.run_json("inspect m --report model.html")["features"].clone();
    assert_eq!(shell.read_text("model.html").matches("<img").count(), 16);
    assert_eq!(
        shell.run_json("extract m fashion/bag.png -o bag.npy")["shape"],
        serde_json::json!([1, feature_count])
    );
    assert_eq!(shell.run_json("verify m fashion/bag.png fashion/bag.png")["same"], true);
    shell.run_json("remove m bag");
    assert_ne!(shell.run_json("predict m fashion/bag.png")["predictions"][0]["label"], "bag");
    shell.run_json("enroll m satchel fashion/bag.png");
    assert_eq!(shell.run_json("predict m fashion/bag.png --frr 5%")["predictions"][0]["label"], "satchel");
}

#[test]
fn individually_listed_images_are_enrolled_as_one_set() {
    let shell = Shell::new();
    shell.copy("fashion/bag.png", "data/bag/1.PNG");
    shell.copy("fashion/sneaker.png", "data/sneaker/take/1.png");
    shell.run_json("fit sets data -o m");
    assert_eq!(shell.run_json("predict m data/sneaker/take")["predictions"][0]["label"], "sneaker");
    assert_eq!(shell.run_json("enroll m both fashion/bag.png fashion/sneaker.png")["sets"], 1);
}

#[cfg(feature = "onnx")]
#[test]
fn a_moved_onnx_network_is_identified_by_its_hash() {
    let shell = Shell::new();
    shell.copy("fashion/bag.png", "data/bag/1.png");
    shell.copy("fashion/sneaker.png", "data/sneaker/1.png");
    shell.copy("models/network.onnx", "old/network.onnx");
    let fitted = shell.run_json("fit sets data -o m --method msm --onnx old/network.onnx");
    assert!(fitted["notices"].to_string().contains("as for ImageNet"), "{fitted}");
    let before = shell.run_json("predict m fashion/bag.png --top 2");
    assert_eq!(before["predictions"][0]["label"], "bag");

    std::fs::rename(shell.path("old"), shell.path("new")).unwrap();
    shell.assert_fails("predict m fashion/bag.png", "name it with --onnx");
    assert_eq!(shell.run_json("predict m fashion/bag.png --top 2 --onnx new/network.onnx"), before);
    shell.write("network.onnx", "another");
    shell.assert_fails("predict m fashion/bag.png", "its SHA-256 is");
    shell.copy("models/network.onnx", "network.onnx");
    assert_eq!(shell.run_json("predict m fashion/bag.png --top 2"), before);
}

#[cfg(feature = "onnx")]
#[test]
fn fit_images_accepts_an_onnx_encoder() {
    let shell = Shell::new();
    let fitted = shell.run_json("fit images fashion/train.csv -o m --onnx models/network.onnx");
    assert_eq!((&fitted["stages"][0], &fitted["better_than_chance"]), (&"ONNX network".into(), &true.into()));
    assert!(to_f64(&shell.run_json("evaluate m fashion/test.csv")["accuracy"]) > 0.5);
}

#[test]
fn a_model_for_pairs_verifies_and_enrolls() {
    let shell = Shell::new();
    shell.run_json("fit pairs fashion/train.csv -o m --method faces-fast --pca 30");
    let verify = |second| {
        shell.run_json(&format!("verify m fashion/bag.png fashion/{second}.png --far 0.2"))["same"].clone()
    };
    assert_eq!([verify("bag"), verify("sneaker")], [true, false]);
    shell.assert_fails("predict m fashion/bag.png", "enroll one");
    shell.run_json("enroll m bag fashion/bag.png");
    shell.run_json("enroll m sneaker fashion/sneaker.png");
    assert_eq!(shell.run_json("predict m fashion/sneaker.png")["predictions"][0]["label"], "sneaker");
}
