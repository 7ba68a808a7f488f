"use strict";
for (const slider of document.querySelectorAll("input[data-stops]")) {
  const stops = JSON.parse(slider.dataset.stops);
  const panel = slider.closest(".decision");
  const places = panel.querySelectorAll("output, .tiles p");
  const show = () => {
    const texts = stops[slider.value];
    places.forEach((place, at) => { place.textContent = texts[at]; });
    slider.setAttribute("aria-valuetext", texts[0]);
  };
  const reset = () => { slider.value = slider.defaultValue; show(); };
  slider.addEventListener("input", show);
  panel.querySelector("button").addEventListener("click", reset);
  addEventListener("beforeprint", reset); // On paper, the counts are those of the stated rule.
  panel.querySelector(".tiles").setAttribute("aria-live", "polite");
  panel.classList.add("live");
  show();
}
