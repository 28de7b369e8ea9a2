"""Put three images of an eye in one frame, and measure an area on one that has no scale of its own."""

import numpy as np

import retinalign as ra

first, second = ra.sample_pair(), ra.sample_pair(seed=2)
calibrated = ra.Image(first.slo.pixels, spacing_mm=(0.0113, 0.0113))  # a DICOM or .vol file states this itself
eye = ra.align_eye([first.fundus, calibrated, second.slo])
print(eye)

# A circle around the optic disc, in the pixels of the photograph, which is image 0.
angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
outline = (225, 640) + 95 * np.column_stack([np.cos(angles), np.sin(angles)])
print(f"The disc covers {eye.area_mm2(outline, image=0):.2f} square mm")

x, y = eye.map(outline, source=0, target=2).mean(axis=0)
print(f"On the second SLO image its centre is at ({x:.0f}, {y:.0f})")
