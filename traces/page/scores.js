// The page for a score file, which has no run.

const scores = JSON.parse(document.getElementById("data").textContent);
document.title = scores.name;
fill(document.querySelector("main"), {}, [
    section("study", scores.name,
        `${count(scores.bonafide)} bona fide and ${count(scores.spoofs)} spoof trials` +
            (scores.subset ? ` of the subset ${scores.subset}.` : "."),
        figures(costFigures(scores)), scoreDetails(scores)),
]);
