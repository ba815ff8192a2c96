// The entry point of the Streamlit component that shows one scene, which the page sends.

import { Viewer } from "./viewer.js";

export default function renderViewer({ data, parentElement, setStateValue }) {
  parentElement.squallViewer ??= new Viewer(parentElement);
  parentElement.squallViewer.update(data, setStateValue);
}
