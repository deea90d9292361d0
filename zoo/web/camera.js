// The browser's camera: its frames as JPEG files, and boxes over its live picture.

const LONGEST_SIDE = 1280;

export const hasCamera = () => Boolean(navigator.mediaDevices); // Only on localhost or HTTPS.

export async function startCamera(video) {
  const wanted = { video: { facingMode: "environment" } };
  video.srcObject = await navigator.mediaDevices.getUserMedia(wanted);
  await video.play();
}

export function stopCamera(video) {
  for (const track of video.srcObject?.getTracks() ?? []) track.stop();
  video.srcObject = null;
}

// Takes what the camera shows now, so the frames that came during a request are dropped.
export function newestFrame(video) {
  const zoom = Math.min(LONGEST_SIDE / Math.max(video.videoWidth, video.videoHeight), 1);
  const [width, height] = [video.videoWidth, video.videoHeight].map((n) => Math.round(n * zoom));
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").drawImage(video, 0, 0, width, height);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.9 });
}

export function drawBoxes(canvas, { width, height, boxes = [], classes, names, scores }) {
  Object.assign(canvas, { width, height }); // This also clears it.
  const pen = canvas.getContext("2d");
  const size = Math.round(Math.max(width, height) / 45);
  Object.assign(pen, { font: `${size}px sans-serif`, textBaseline: "top", lineWidth: size / 6 });
  boxes.forEach(([left, top, right, bottom], index) => {
    const label = `${names[index]} ${scores[index].toFixed(2)}`;
    pen.strokeStyle = pen.fillStyle = `hsl(${classes[index] * 137.5} 90% 60%)`;
    pen.strokeRect(left, top, right - left, bottom - top);
    pen.fillRect(left, top, pen.measureText(label).width + 4, size + 2);
    pen.fillStyle = "black";
    pen.fillText(label, left + 2, top + 1);
  });
}
