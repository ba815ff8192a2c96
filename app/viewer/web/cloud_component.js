// The entry point of an invisible Streamlit component that delivers one point cloud to its viewer.

import { storeCloud } from "./shared.js";

export default function receiveCloud({ data }) {
  storeCloud(data);
}
