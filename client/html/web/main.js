const data = JSON.parse(document.getElementById("data")?.textContent ?? "");

document.getElementById("title")?.append(data.session.target);
document.getElementById("trust")?.append(data.recording.trust);
document.body.dataset.state = "ready";
